"""Decides what a task may do with another team's objects. A route of the task API that is not listed is refused.

The Task SDK writes a refusal's text to the task's log, so each one names the remedy.
"""

from functools import partial

from starlette.responses import Response
from starlette.types import ASGIApp

from podyard.api_server.teams import asset_events, asset_state
from podyard.api_server.teams.callers import calling_team
from podyard.api_server.teams.locks import lock
from podyard.api_server.teams.reserved_names import refuse_reserved
from podyard.api_server.teams.rules import Call, Refused, Rule, RuleMiddleware, content_of, with_content
from podyard.compat import ownership
from podyard.projects.grants import Grant


def _dag_id(call: Call) -> str:
    return str(call.path_params.get("dag_id") or call.query_params.get("dag_id", ""))


async def _require_grant(team: str, dag_id: str, *grants: Grant) -> bool:
    """Refuses unless the DAG is the team's own or gives it one of `grants`. Returns whether it is the team's own."""
    dag = await ownership.dag_owner(dag_id)
    if dag is None:
        return False  # Airflow reports the missing DAG.
    if dag.team == team:
        return True
    if any(team in grant.teams(dag.tags) for grant in grants):
        return False
    remedies = " ".join(
        f"To let {team} {grant.name.lower()} it, its authors add {grant.replace('-', '_')}=['{team}'] to "
        f"make_pipeline, or the tag {grant.tag(team)}."
        for grant in grants
    )
    raise Refused(f"The DAG {dag_id} belongs to {dag.team or 'no team'}. {remedies}")


async def _use_dag(call: Call, *, grants: list[Grant]) -> Response:
    await _require_grant(await calling_team(call), _dag_id(call), *grants)
    return await call.forward()


_trigger = partial(_use_dag, grants=[Grant.TRIGGER])
_watch = partial(_use_dag, grants=[Grant.WATCH])
# TriggerDagRunOperator also reads a DAG and its runs' state, before and after it triggers.
_trigger_or_watch = partial(_use_dag, grants=[Grant.TRIGGER, Grant.WATCH])


async def _read_run(call: Call) -> Response:
    team, dag_id, is_own = await calling_team(call), _dag_id(call), False
    try:
        is_own = await _require_grant(team, dag_id, Grant.TRIGGER, Grant.WATCH)
    except Refused:
        # A run that an asset started takes its interval from the run behind the event.
        if not await ownership.has_started_run_of(team, dag_id, call.path_params.get("run_id", "")):
            raise
    response = await call.forward()
    if is_own or response.status_code != 200 or not (run := content_of(response)):
        return response
    return with_content(response, run | dict.fromkeys(run.keys() & {"conf", "note", "triggering_user_name"}))


async def _list_variables(call: Call) -> Response:
    """Refuses a caller without a team, to whom Airflow would list the keys of all teams."""
    await calling_team(call)
    return await call.forward()


async def _require_own_variable(team: str, key: str) -> bool:
    """Refuses a Variable that is shared or another team's. Returns whether the Variable exists."""
    found = await ownership.variable_owner(key)
    if found and found.team != team:
        whose = f"belongs to {found.team}" if found.team else "is shared by all teams"
        raise Refused(f"The Variable {key} {whose}, so {team} cannot change it. Use a key such as {team}__{key}.")
    return found is not None


async def _set_variable(call: Call) -> Response:
    team, key = await calling_team(call), call.path_params["key"]
    if await _require_own_variable(team, key):
        return await call.forward()
    refuse_reserved("variable", key, team)
    await call.body()  # A slow sender must not hold the lock.
    async with lock("variable", key):
        await _require_own_variable(team, key)
        return await call.forward()


async def _delete_variable(call: Call) -> Response:
    await _require_own_variable(await calling_team(call), call.path_params["key"])
    return await call.forward()


async def refuse_unknown_route(call: Call) -> Response:
    raise Refused(f"Podyard has no rule between teams for {call.method} {call.url.path}, so it is closed.")


_OWN_TASK = "/task-instances/{id:uuid}"
_RULES: dict[str, Rule | None] = {
    # Airflow limits these to the token's own task, callback or team, so they need no look-up here.
    f"PUT {_OWN_TASK}/heartbeat": None,
    "GET,POST,DELETE /xcoms/{path:path}": None,
    f"PATCH {_OWN_TASK}/run": None,
    f"PATCH {_OWN_TASK}/state": None,
    f"PUT {_OWN_TASK}/rtif": None,
    f"PATCH {_OWN_TASK}/skip-downstream": None,
    f"PATCH {_OWN_TASK}/rendered-map-index": None,
    f"PATCH {_OWN_TASK}/dag-run-note": None,
    f"GET {_OWN_TASK}/previous-successful-dagrun": None,
    f"GET {_OWN_TASK}/validate-inlets-and-outlets": None,
    "GET /variables/keys": _list_variables,
    "GET /variables/{key:path}": None,
    "GET /connections/{id}": None,
    "GET /task-reschedules/{id:uuid}/start_date": None,
    "GET,POST,PATCH /hitlDetails/{id:uuid}": None,
    "GET,PUT,DELETE /store/ti/{path:path}": None,
    "PATCH /callbacks/{id:uuid}/run": None,
    "GET,PATCH /connection-tests/{path:path}": None,
    "GET /health": None,
    "GET /health/ping": None,
    # Assets' definitions are one catalogue for all teams.
    "GET /assets/by-name": None,
    "GET /assets/by-uri": None,
    "GET /assets/by-alias": None,
    "GET /asset-events/by-asset": asset_events.list_of_asset_for_task,
    "GET /asset-events/by-asset-alias": asset_events.list_for_task,
    "GET,PUT,DELETE /store/asset/{by}/{part}": asset_state.use_as_task,
    "PUT /variables/{key:path}": _set_variable,
    "DELETE /variables/{key:path}": _delete_variable,
    "POST /dag-runs/{dag_id}/{run_id}": _trigger,
    "POST /dag-runs/{dag_id}/{run_id}/clear": _trigger,
    "GET /dags/{dag_id}": _trigger_or_watch,
    "GET /dag-runs/count": _trigger_or_watch,
    "GET /dag-runs/{dag_id}/{run_id}/state": _trigger_or_watch,
    "GET /dag-runs/{dag_id}/{run_id}": _read_run,
    "GET /dag-runs/previous": _read_run,
    "GET /task-instances/count": _watch,
    "GET /task-instances/states": _watch,
    "GET /task-instances/breadcrumbs": _watch,
    "GET /task-instances/previous/{dag_id}/{task_id}": _watch,
}


def middleware(app: ASGIApp, prefix: str = "/execution") -> RuleMiddleware:
    return RuleMiddleware(app, prefix, _RULES, otherwise=refuse_unknown_route)
