from typing import Any

from airflow.providers.fab.auth_manager.fab_auth_manager import FabAuthManager

from podyard import settings


class TeamAuthManager(FabAuthManager):
    """FAB, with the two methods that it lacks for `multi_team`."""

    def _get_teams(self) -> set[str]:
        return {team.name for team in settings.current().teams}

    def is_authorized_team(self, *, method: Any, user: Any, details: Any = None) -> bool:
        return any(role.name == "Admin" for role in user.roles)
