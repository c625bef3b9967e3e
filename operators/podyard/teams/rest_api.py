"""The few routes of the REST API on which Airflow tells the auth manager too little to keep teams apart."""

from functools import partial
from typing import Any, cast
from urllib.parse import urlencode

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.core_api.security import bearer_scheme, get_user
from airflow.providers.fab.auth_manager.models import User
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp

from podyard.teams.gate import Call, Gate, Refused, Rule, content_of, with_content
from podyard.teams.roles import is_admin, teams_of


async def _user(call: Call) -> User:
    return cast(User, await get_user(call, None, await bearer_scheme(call)))


async def _list_import_errors(call: Call) -> Response:
    """Airflow shows everyone the error of a file that has never had a DAG. A team's bundle has the team's name."""
    user = await _user(call)
    if is_admin(user) or not (teams := teams_of(user)):
        return await call.forward()
    query = [pair for pair in call.query_params.multi_items() if pair[0] != "bundle_name"]
    if (asked := call.query_params.get("bundle_name")) is not None:
        teams &= {asked}
    response, errors, total = Response(), [], 0
    for team in sorted(teams):
        response = await call.forward(urlencode([*query, ("bundle_name", team)]))
        if response.status_code != 200:
            return response
        page = content_of(response)
        errors += page["import_errors"]
        total += page["total_entries"]
    return with_content(response, {"import_errors": errors, "total_entries": total})


async def _read_import_error(call: Call) -> Response:
    user, response = await _user(call), await call.forward()
    if response.status_code == 200 and not is_admin(user) and content_of(response)["bundle_name"] not in teams_of(user):
        raise Refused("Forbidden")
    return response


async def _written(call: Call) -> list[tuple[str, dict[str, Any]]]:
    """The entries that a bulk call creates or updates, each with its action."""
    try:
        actions = [each for each in (await call.json())["actions"] if each["action"] != "delete"]
        return [(each["action"], {**entry}) for each in actions for entry in each["entities"]]
    except (ValueError, LookupError, TypeError):
        raise HTTPException(422, "The body must be JSON with `actions`, each with `action` and `entities`") from None


def _require_sharing(user: User, kind: str) -> None:
    if not getattr(get_auth_manager(), f"is_authorized_{kind}")(method="POST", user=user):
        raise Refused(f"A {kind} without a team_name is shared by all teams, which your roles do not allow. Name one.")


async def _bulk(call: Call, *, kind: str) -> Response:
    user = await _user(call)
    for action, entry in await _written(call):
        if not entry.get("team_name"):
            if action == "create" or "team_name" in entry:
                _require_sharing(user, kind)
        elif action == "create" and kind == "variable":
            raise Refused("A bulk call would ignore team_name and share the Variable with all teams. POST each one.")
    return await call.forward()


async def _single(call: Call, *, kind: str) -> Response:
    """Airflow refuses this itself, but without the reason."""
    response = await call.forward()
    if response.status_code == 403 and b"team_name" not in await call.body():
        _require_sharing(await _user(call), kind)
    return response


async def _add_default_connections(call: Call) -> Response:
    _require_sharing(await _user(call), "connection")
    return await call.forward()


_RULES: dict[str, Rule | None] = {
    "GET /importErrors": _list_import_errors,
    "GET /importErrors/{id}": _read_import_error,
    "POST /connections/defaults": _add_default_connections,
    **{
        route.replace("KIND", kind): partial(rule, kind=kind)
        for kind in ("connection", "variable", "pool")
        for route, rule in {"PATCH /KINDs": _bulk, "POST /KINDs": _single, "PATCH /KINDs/{name:path}": _single}.items()
    },
}


def gate(app: ASGIApp) -> Gate:
    return Gate(app, "/api/v2", _RULES, otherwise=None)
