"""Decides who may send an asset event by hand, and which events a task may list."""

from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.responses import Response

from podyard.api_server.teams.callers import calling_workload, is_admin, teams_with_asset_right
from podyard.api_server.teams.parameters import as_integer
from podyard.api_server.teams.rules import Call, Refused, Rule, content_of, with_content
from podyard.compat import asset_events, asset_teams, ownership
from podyard.compat.api_auth import user_of


async def _send(call: Call) -> Response:
    user = await user_of(call)
    if not (editor_of := teams_with_asset_right(user, "POST")):
        raise Refused("Only a team's editors may send an asset event.")
    try:
        body = await call.json()
        asset_id = as_integer(body["asset_id"], "asset_id")
    except (ValueError, LookupError, TypeError, RecursionError):
        raise HTTPException(422, "The body must be a JSON object with `asset_id`.") from None
    if (asset := await run_in_threadpool(asset_teams.look_up, asset_id)) is None:
        raise HTTPException(404, f"There is no asset with the id {asset_id}.")
    senders = editor_of & asset.writers
    if not senders and not is_admin(user):
        teams = "a team that produces it" if asset.producers else "a team whose DAGs use it"
        raise Refused(f"Only an editor of {teams} may send an event on the asset {asset.name}.")
    if body.get("access_control") is None:
        body["access_control"] = {"consumer_teams": asset.consumer_teams(senders)}
    response = await call.forward(body)
    if response.status_code == 200:
        sender = asset_events.Sender(senders, body["access_control"].get("consumer_teams"))
        await run_in_threadpool(asset_events.record_sender, content_of(response)["id"], sender)
    return response


async def list_for_task(call: Call) -> Response:
    """Serves `inlet_events`. Airflow applies `limit` before this filter, so a short page is fetched again, larger."""
    team, dag_id = await calling_workload(call)
    limit = fetched = as_integer(call.query_params.get("limit", 0), "limit")
    while True:
        response = await call.forward(query={"limit": fetched} if limit else {})
        if response.status_code != 200:
            return response
        events = content_of(response)["asset_events"]
        accepted = await run_in_threadpool(asset_events.accepted_among, [each["id"] for each in events], team, dag_id)
        if len(accepted) >= limit or len(events) < fetched:
            break
        fetched *= 8
    listed = [event for event in events if event["id"] in accepted][: limit or None]
    return with_content(response, {"asset_events": await run_in_threadpool(_without_others_runs, listed, team)})


async def list_of_asset_for_task(call: Call) -> Response:
    """Names the remedy if the list is empty because the asset's producers leave the task's team out."""
    response = await list_for_task(call)
    if response.status_code == 200 and not content_of(response)["asset_events"]:
        field = "name" if call.query_params.get("name") else "uri"
        await run_in_threadpool(_refuse_left_out, field, call.query_params[field], (await calling_workload(call)).team)
    return response


def _refuse_left_out(field: str, value: str, team: str) -> None:
    asset_id = asset_teams.active_asset_id(field, value)
    if not asset_id or not (asset := asset_teams.look_up(asset_id)) or not asset.outlets or team in asset.producers:
        return
    if all(each.consumer_teams is not None and team not in each.consumer_teams for each in asset.outlets):
        owners = " and ".join(sorted(asset.producers))
        raise Refused(f"The asset {asset.name} belongs to {owners}, who can add {team} to its consumer_teams.")


def _without_others_runs(events: list[dict[str, Any]], team: str) -> list[dict[str, Any]]:
    teams = ownership.teams_by_name("dag") if any(event["created_dagruns"] for event in events) else {}
    return [
        event | {"created_dagruns": [run for run in event["created_dagruns"] if teams.get(run["dag_id"]) == team]}
        for event in events
    ]


RULES: dict[str, Rule | None] = {"POST /assets/events": _send}
