"""Finds the teams in whose name a task or a person makes a call.

The dag-processor imports this with the rules for tasks, so FAB is imported only when a person calls.
"""

from types import SimpleNamespace
from typing import Any

from airflow.api_fastapi.app import get_auth_manager

from podyard import settings
from podyard.api_server.teams.rules import Call, Refused
from podyard.compat import api_auth, ownership


async def calling_workload(call: Call) -> ownership.Workload:
    if "podyard.team" in call.scope:  # The dag-processor calls for a DAG file's code, and names the file's team.
        return ownership.Workload(call.scope["podyard.team"])
    if not (workload_id := await api_auth.workload_id_of(call)):
        raise Refused("Invalid auth token")
    if not (workload := await ownership.workload(workload_id)):
        raise Refused("Only a team's task or callback may make this call, and this token belongs to none.")
    return workload


async def calling_team(call: Call) -> str:
    return (await calling_workload(call)).team


def is_admin(user: Any) -> bool:
    from podyard.api_server.teams import roles

    return roles.is_admin(user)


def may_use_entry(user: Any, method: str, kind: str, team: str | None) -> bool:
    """Returns whether the user may use this method on a team's Connections, Variables or pools, or on shared ones."""
    is_authorized = getattr(get_auth_manager(), f"is_authorized_{kind}")
    return bool(is_authorized(method=method, user=user, details=SimpleNamespace(team_name=team)))


def teams_with_asset_right(user: Any, method: str) -> set[str]:
    """Returns the teams in which the user's roles allow this method on assets. For an admin, those are all."""
    from airflow.providers.fab.auth_manager.fab_auth_manager import FabAuthManager

    from podyard.api_server.teams.roles import with_roles_in

    check, manager = FabAuthManager.is_authorized_asset, get_auth_manager()
    teams = (team.name for team in settings.current().teams)
    return {team for team in teams if check(manager, method=method, user=with_roles_in(user, team))}  # type: ignore[arg-type]
