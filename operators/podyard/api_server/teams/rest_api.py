"""Combines the rules for writes in the REST API, and keeps a member from creating a shared entry by mistake."""

from functools import partial

from airflow.providers.fab.auth_manager.models import User
from starlette.responses import Response
from starlette.types import ASGIApp

from podyard.api_server.teams import asset_events, asset_state, masked_values, reserved_names
from podyard.api_server.teams.callers import may_use_entry
from podyard.api_server.teams.entry_writes import KINDS, EntryKind, bulk_writes
from podyard.api_server.teams.rules import Call, Refused, Rule, RuleMiddleware
from podyard.compat.api_auth import user_of


def _require_right_to_share(user: User, kind: str) -> None:
    if not may_use_entry(user, "POST", kind, None):
        raise Refused(f"A {kind} without a team_name is shared by all teams, which your roles do not allow. Name one.")


async def _check_bulk_write(call: Call, *, kind: EntryKind) -> Response:
    user = await user_of(call)
    for write in await bulk_writes(call, kind):
        if not write.fields.get("team_name"):
            if write.creates or "team_name" in write.fields:
                _require_right_to_share(user, kind)
        elif write.creates and kind == "variable":
            raise Refused("A bulk call would ignore team_name and share the Variable with all teams. POST each one.")
    return await call.forward()


async def _explain_missing_team(call: Call, *, kind: str) -> Response:
    """Airflow refuses a member's entry that names no team, but does not give the reason."""
    response = await call.forward()
    if response.status_code == 403 and b"team_name" not in await call.body():
        _require_right_to_share(await user_of(call), kind)
    return response


async def _add_default_connections(call: Call) -> Response:
    _require_right_to_share(await user_of(call), "connection")
    return await call.forward()


_RULES: dict[str, Rule | None] = {
    "POST /connections/defaults": _add_default_connections,
    **{f"PATCH /{kind}s": partial(_check_bulk_write, kind=kind) for kind in KINDS},
    **{f"POST /{kind}s": partial(_explain_missing_team, kind=kind) for kind in KINDS},
    **{f"PATCH /{kind}s/{{name:path}}": partial(_explain_missing_team, kind=kind) for kind in KINDS},
}


def middleware(app: ASGIApp) -> ASGIApp:
    """A call passes these rules from the last to the first, so secrets are restored only after the other checks."""
    for rules in (masked_values.RULES, reserved_names.RULES, _RULES | asset_events.RULES | asset_state.RULES):
        app = RuleMiddleware(app, "/api/v2", rules, otherwise=None)
    return app
