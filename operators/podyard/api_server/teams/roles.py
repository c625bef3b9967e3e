"""Defines each team's roles. A role named `<team>:<anything>` is a FAB role that counts in that team only."""

from typing import Any

from airflow.providers.fab.auth_manager.models import Role, User
from airflow.providers.fab.auth_manager.security_manager.override import FabAirflowSecurityManagerOverride as Fab
from airflow.providers.fab.www.security.permissions import (
    ACTION_CAN_ACCESS_MENU,
    ACTION_CAN_READ,
    RESOURCE_AUDIT_LOG,
    RESOURCE_CONFIG,
    RESOURCE_PLUGIN,
)

from podyard import settings
from podyard.compat.fab import user_with_roles
from podyard.settings.login import ADMIN

_VIEWER = [
    *Fab.VIEWER_PERMISSIONS,
    # The UI shows a plugin's page only to those who may list the plugins.
    (ACTION_CAN_READ, RESOURCE_PLUGIN),
    (ACTION_CAN_READ, RESOURCE_AUDIT_LOG),
    (ACTION_CAN_ACCESS_MENU, RESOURCE_AUDIT_LOG),
]
_EDITOR = _VIEWER + Fab.USER_PERMISSIONS
_PERMISSIONS = {
    "viewer": _VIEWER,
    "editor": _EDITOR,
    "operator": _EDITOR + [pair for pair in Fab.OP_PERMISSIONS if pair[1] != RESOURCE_CONFIG and pair not in _EDITOR],
}


def team_roles() -> list[dict[str, Any]]:
    """Returns the roles of all teams, in the format of FAB's `ROLE_CONFIGS`."""
    return [
        {"role": f"{team.name}:{level}", "perms": permissions}
        for team in settings.current().teams
        for level, permissions in _PERMISSIONS.items()
    ]


def _team_of(role: Role) -> str | None:
    team, colon, _ = role.name.partition(":")
    return team if colon else None


def is_admin(user: User) -> bool:
    return any(role.name == ADMIN for role in user.roles)


def teams_of(user: User) -> set[str]:
    return {team.name for team in settings.current().teams} & {_team_of(role) for role in user.roles}


def with_roles_in(user: User, *teams: str | None) -> User:
    """Returns the user with only the roles of these teams. None selects the roles that name no team."""
    return user if is_admin(user) else user_with_roles(role for role in user.roles if _team_of(role) in teams)
