"""Gives a new Connection, Variable or pool to the caller's team if there is only one, and says so in the UI's forms."""

from contextlib import suppress
from functools import partial

from airflow.providers.fab.auth_manager.models import User
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp

from podyard.api_server.teams.callers import may_use_entry
from podyard.api_server.teams.roles import teams_of
from podyard.api_server.teams.rules import Call, Rule, RuleMiddleware, content_of
from podyard.compat.api_auth import user_of


def _possible_owners(user: User, kind: str) -> list[str | None]:
    """Returns the teams in which the user may add such an entry. None stands for a shared entry."""
    return [team for team in (None, *teams_of(user)) if may_use_entry(user, "POST", kind, team)]


async def _add_entry(call: Call, *, kind: str) -> Response:
    owners, body = _possible_owners(await user_of(call), kind), None
    # Airflow reports a malformed body itself.
    with suppress(ValueError, RecursionError):
        if len(owners) == 1 and isinstance(entry := await call.json(), dict) and not entry.get("team_name"):
            body = entry | {"team_name": owners[0]}
    return await call.forward(body)


async def _describe_team_field(call: Call) -> Response:
    """Airflow's own text calls the field optional for everyone."""
    response = await call.forward()
    try:
        owners = _possible_owners(await user_of(call), "variable")
    except HTTPException:
        owners = [None]
    if response.status_code != 200:
        return response
    texts = content_of(response)
    field = texts.setdefault("team", {}).setdefault("selector", {})
    match owners:
        case [str(team)]:
            field |= {"placeHolder": team, "helperText": f"A new entry belongs to your team, {team}."}
        case [str(), *_]:
            field |= {"helperText": "Required. Select the team that the entry belongs to."}
    # The texts differ between users, so the browser must not keep them.
    return JSONResponse(texts, headers={"Cache-Control": "no-store"})


_RULES: dict[str, Rule | None] = {
    **{f"POST /api/v2/{kind}s": partial(_add_entry, kind=kind) for kind in ("connection", "variable", "pool")},
    "GET /static/i18n/locales/{language}/components.json": _describe_team_field,
}


def middleware(app: ASGIApp) -> RuleMiddleware:
    return RuleMiddleware(app, "", _RULES, otherwise=None)
