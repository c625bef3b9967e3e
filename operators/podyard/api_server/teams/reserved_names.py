"""Keeps a team from taking a name that is reserved for another team. Names are unique, so that would block it."""

from functools import partial
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from podyard import settings
from podyard.api_server.teams import entry_writes
from podyard.api_server.teams.callers import is_admin
from podyard.api_server.teams.locks import lock
from podyard.api_server.teams.rules import Call, Refused, Rule
from podyard.compat import ownership
from podyard.compat.api_auth import user_of
from podyard.compat.default_pools import default_pool_of


def refuse_reserved(kind: entry_writes.EntryKind, name: str, team: object) -> None:
    """Refuses to give this name to an entry of `team`, or to a shared one, if it is reserved for another team."""
    for other in (each.name for each in settings.current().teams if each.name != team):
        if name.startswith(f"{other}__"):
            raise Refused(f"{kind.title()}s that begin with {other}__ are that team's. Use another name.")
        if kind == "pool" and name == default_pool_of(other):
            raise Refused(f"The pool {name} is the default pool of {other}, so it can only be that team's.")


async def _check_names(call: Call, *, kind: entry_writes.EntryKind, read_writes: Any) -> Response:
    user = await user_of(call)
    writes = [each for each in await read_writes(call, kind) if each.creates or each.replaces]
    if writes and not is_admin(user):
        teams = await run_in_threadpool(ownership.teams_by_name, kind)
        for write in writes:
            team = write.fields.get("team_name", teams.get(write.name))
            # An entry that already has such a name can still be edited, as long as it keeps its team.
            if write.name not in teams or team != teams[write.name]:
                refuse_reserved(kind, write.name, team)
    if writes and kind == "variable" and call.method == "POST":
        # Airflow checks that the key is free and then overwrites, so it would replace another team's new value.
        async with lock("variable", writes[0].name):
            return await call.forward()
    return await call.forward()


RULES: dict[str, Rule | None] = {
    route: partial(_check_names, kind=kind, read_writes=read_writes)
    for kind in entry_writes.KINDS
    for route, read_writes in entry_writes.routes(kind).items()
}
