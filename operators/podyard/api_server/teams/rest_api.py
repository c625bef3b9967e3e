"""The few routes of the REST API on which Airflow tells the auth manager too little to keep teams apart."""

from functools import partial
from typing import Any

from airflow.api_fastapi.app import get_auth_manager
from airflow.providers.fab.auth_manager.models import User
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp

from podyard.api_server.teams.gate import Call, Gate, Refused, Rule
from podyard.compat.api_auth import user_of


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
    user = await user_of(call)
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
        _require_sharing(await user_of(call), kind)
    return response


async def _add_default_connections(call: Call) -> Response:
    _require_sharing(await user_of(call), "connection")
    return await call.forward()


_RULES: dict[str, Rule | None] = {
    "POST /connections/defaults": _add_default_connections,
    **{
        route.replace("KIND", kind): partial(rule, kind=kind)
        for kind in ("connection", "variable", "pool")
        for route, rule in {"PATCH /KINDs": _bulk, "POST /KINDs": _single, "PATCH /KINDs/{name:path}": _single}.items()
    },
}


def gate(app: ASGIApp) -> Gate:
    return Gate(app, "/api/v2", _RULES, otherwise=None)
