"""The few routes of the REST API on which Airflow tells the auth manager too little to keep teams apart."""

from functools import partial

from airflow.api_fastapi.app import get_auth_manager
from airflow.providers.fab.auth_manager.models import User
from starlette.responses import Response
from starlette.types import ASGIApp

from podyard.api_server.teams import asset_events, asset_state, entry_writes, masked_values, reserved_names
from podyard.api_server.teams.gate import Call, Gate, Refused, Rule
from podyard.compat.api_auth import user_of


def _require_sharing(user: User, kind: str) -> None:
    if not getattr(get_auth_manager(), f"is_authorized_{kind}")(method="POST", user=user):
        raise Refused(f"A {kind} without a team_name is shared by all teams, which your roles do not allow. Name one.")


async def _bulk(call: Call, *, kind: entry_writes.EntryKind) -> Response:
    user = await user_of(call)
    for write in await entry_writes.bulk_writes(call, kind):
        if not write.fields.get("team_name"):
            if write.creates or "team_name" in write.fields:
                _require_sharing(user, kind)
        elif write.creates and kind == "variable":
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
        for kind in entry_writes.KINDS
        for route, rule in {"PATCH /KINDs": _bulk, "POST /KINDs": _single, "PATCH /KINDs/{name:path}": _single}.items()
    },
}


def gate(app: ASGIApp) -> ASGIApp:
    """A call passes these gates from the last to the first, so secrets are restored only after the other checks."""
    for rules in (masked_values.RULES, reserved_names.RULES, _RULES | asset_events.RULES | asset_state.RULES):
        app = Gate(app, "/api/v2", rules, otherwise=None)
    return app
