"""Limits each entry of the asset state store to the team that wrote it, for tasks and for people."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.responses import Response

from podyard.api_server.teams.callers import calling_team, is_admin, teams_with_asset_right
from podyard.api_server.teams.locks import lock
from podyard.api_server.teams.parameters import as_integer
from podyard.api_server.teams.rules import Call, Refused, Rule, content_of, with_content
from podyard.compat import asset_state, asset_teams
from podyard.compat.api_auth import user_of


@dataclass
class _Store:
    """The state store of one asset, for one call."""

    call: Call
    asset_id: int
    asset: asset_teams.AssetTeams
    teams: set[str]
    """The teams in whose name the caller may use the call's method."""
    is_admin: bool = False

    def may_change(self, owners: set[str]) -> bool:
        return self.is_admin or not self.teams.isdisjoint(owners)

    def may_read(self, owners: set[str]) -> bool:
        named = {team for each in self.asset.outlets if each.team in owners for team in each.consumer_teams or ()}
        return self.may_change(owners | named)

    def refusal(self, subject: str, owners: set[str]) -> Refused:
        if not owners:
            return Refused(f"{subject} belongs to no team, so only an admin may use it.")
        whose, caller = " and ".join(sorted(owners)), " or ".join(sorted(self.teams))
        if self.call.method in ("PUT", "DELETE"):
            return Refused(f"{subject} belongs to {whose}, so {caller} cannot change it.")
        return Refused(f"{subject} belongs to {whose}, who can add {caller} to the consumer_teams of their outlet.")

    async def use_entry(self, key: str) -> Response:
        is_write = self.call.method in ("PUT", "DELETE")
        await self.call.body()  # A slow sender must not hold the lock.
        async with lock("asset", str(self.asset_id)):
            existing = await run_in_threadpool(asset_state.owners, self.asset_id, key)
            owners = existing.get(key, self.asset.writers)
            if not (self.may_change if is_write else self.may_read)(owners):
                subject = f"The key {key} of the asset" if existing else "The state of the asset"
                raise self.refusal(f"{subject} {self.asset.name}", owners)
            response = await self.call.forward()
            if self.call.method == "PUT" and response.status_code == 204:
                # Only an admin gets here without being an owner. That gives an entry with no team to the producers.
                teams = self.teams & owners or self.asset.writers
                await run_in_threadpool(asset_state.record_owners, self.asset_id, key, teams)
            return response

    async def clear(self, delete: Callable[[str], Awaitable[Response]]) -> Response:
        """Deletes the caller's entries, and leaves those of other teams."""
        await self.call.body()
        async with lock("asset", str(self.asset_id)):
            entries = await run_in_threadpool(asset_state.owners, self.asset_id)
            own = [key for key, owners in entries.items() if self.may_change(owners)]
            if not own and not self.may_change(self.asset.writers):
                raise self.refusal(f"The state of the asset {self.asset.name}", self.asset.writers)
            if len(own) == len(entries):
                return await self.call.forward()
            response = Response(status_code=204)
            for key in own:
                if (response := await delete(key)).status_code != 204:
                    break
            return response

    async def list_entries(self) -> Response:
        response = await self.call.forward()
        if response.status_code != 200 or self.is_admin:
            return response
        page = content_of(response)
        entries: list[dict[str, Any]] = []
        while len(entries) < page["total_entries"]:
            more = await self.call.forward(query={"offset": len(entries), "limit": page["total_entries"]})
            if more.status_code != 200:
                return more
            if not (found := content_of(more)["asset_state_store"]):
                break
            entries += found
        owners = await run_in_threadpool(asset_state.owners, self.asset_id)
        readable = [entry for entry in entries if self.may_read(owners.get(entry["key"], set()))]
        # The length of Airflow's own page already reflects its default and its maximum for `limit`.
        offset = as_integer(self.call.query_params.get("offset", 0), "offset")
        listed = readable[offset : offset + len(page["asset_state_store"])]
        return with_content(response, {"asset_state_store": listed, "total_entries": len(readable)})


async def use_as_task(call: Call) -> Response:
    team, field = await calling_team(call), "name" if call.path_params["by"] == "by-name" else "uri"
    asset_id = await run_in_threadpool(asset_teams.active_asset_id, field, call.query_params.get(field, ""))
    if asset_id is None or (asset := await run_in_threadpool(asset_teams.look_up, asset_id)) is None:
        return await call.forward()  # Airflow reports the missing asset.
    store = _Store(call, asset_id, asset, {team})
    if call.path_params["part"] != "clear":
        return await store.use_entry(call.query_params.get("key", ""))
    path = call.scope["path"].rpartition("/")[0] + "/value"
    return await store.clear(lambda key: call.forward(path=path, query={"key": key}))


async def _use_as_person(call: Call) -> Response:
    user, method = await user_of(call), call.method.replace("HEAD", "GET")
    if not (teams := teams_with_asset_right(user, method)):
        raise Refused("Only a team's members may read the state of an asset, and only its operators may change it.")
    asset_id = as_integer(call.path_params["asset_id"], "asset_id")
    if (asset := await run_in_threadpool(asset_teams.look_up, asset_id)) is None:
        raise HTTPException(404, f"There is no asset with the id {asset_id}.")
    store = _Store(call, asset_id, asset, teams, is_admin(user))
    if "key" in call.path_params:
        return await store.use_entry(call.path_params["key"])
    if method == "GET":
        return await store.list_entries()
    return await store.clear(lambda key: call.forward(path=f"{call.scope['path']}/{key}"))


RULES: dict[str, Rule | None] = {
    "GET,DELETE /assets/{asset_id}/state-store": _use_as_person,
    "GET,PUT,DELETE /assets/{asset_id}/state-store/{key:path}": _use_as_person,
}
