"""FAB decides what a role allows. This decides which of a user's roles count for the thing in question."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from airflow.api_fastapi.auth.managers.models.resource_details import AccessView, DagAccessEntity
from airflow.configuration import conf
from airflow.providers.fab.auth_manager.fab_auth_manager import FabAuthManager
from airflow.providers.fab.auth_manager.models import User
from flask import current_app

from podyard import settings
from podyard.api_server.teams import login
from podyard.api_server.teams.roles import is_admin, teams_of, within
from podyard.compat import fab, ownership


def _names(kind: ownership.Kind, session: Any, is_allowed_in: Callable[[str | None], bool]) -> set[str]:
    teams = ownership.teams_by_name(kind, session)
    allowed = set(filter(is_allowed_in, set(teams.values())))
    return {name for name, team in teams.items() if team in allowed}


def _as_member(user: User) -> User:
    return within(user, *teams_of(user))


def _for_dag_of(user: User, team: str | None) -> User:
    return within(user, team) if team else within(user)


def _for_entry_of(user: User, team: str | None, method: str) -> User:
    """For a Connection, Variable or pool. All teams read a shared one, and no team's role changes it."""
    return within(user, team, *teams_of(user)) if team is None and method == "GET" else within(user, team)


class TeamAuthManager(FabAuthManager):
    @cached_property
    def security_manager(self) -> Any:
        fab.end_logins_on_deactivation()
        for option, value in login.options().items():
            current_app.config.setdefault(option, value)
        return super().security_manager

    def create_token(self, headers: dict[str, str], body: dict[str, Any]) -> User | None:
        user = super().create_token(headers, body)
        if not settings.current().login.oidc.issuer:
            return user
        # Programs cannot pass a provider's login page, so local accounts keep their passwords for the API.
        user = self.security_manager.auth_user_db(body["username"], body["password"], rotate_session_id=False)
        return None if user is None or user.username.startswith(login.OIDC_PREFIX) else user

    @staticmethod
    def sync_dag_perms(dag: Any, *, session: Any) -> None:
        """FAB names a permission after each DAG, and fails the DAG's whole file if that name is too long to store."""
        if len(f"DAG Run:{dag.dag_id}") <= 250:
            FabAuthManager.sync_dag_perms(dag, session=session)

    def _get_teams(self) -> set[str]:
        return {team.name for team in settings.current().teams}

    def is_authorized_team(self, *, method: Any, user: User, details: Any = None) -> bool:
        """Airflow sends a user's asset events in the name of each such team, so a viewer's teams do not count."""
        rights = _for_dag_of(user, details.name if details and method == "GET" else None)
        return super().is_authorized_dag(method="POST", access_entity=DagAccessEntity.RUN, user=rights)

    def is_authorized_dag(
        self,
        *,
        method: Any,
        user: User,
        access_entity: DagAccessEntity | None = None,
        details: Any = None,
    ) -> bool:
        if details is None or not details.id:
            # A list or a bulk call, in which Airflow asks again for each DAG.
            rights = _as_member(user)
        elif details.team_name or is_admin(user):
            rights = _for_dag_of(user, details.team_name)
        else:
            rights = _for_dag_of(user, ownership.team_of_dag(details.id))
        return super().is_authorized_dag(method=method, user=rights, access_entity=access_entity, details=details)

    def is_authorized_connection(self, *, method: Any, user: User, details: Any = None) -> bool:
        rights = _for_entry_of(user, details and details.team_name, method)
        return super().is_authorized_connection(method=method, user=rights)

    def is_authorized_variable(self, *, method: Any, user: User, details: Any = None) -> bool:
        rights = _for_entry_of(user, details and details.team_name, method)
        return super().is_authorized_variable(method=method, user=rights)

    def is_authorized_pool(self, *, method: Any, user: User, details: Any = None) -> bool:
        rights = _for_entry_of(user, details and details.team_name, method)
        return super().is_authorized_pool(method=method, user=rights)

    def is_authorized_asset(self, *, method: Any, user: User, details: Any = None) -> bool:
        """`asset_events` and `asset_state` check the team, because one asset can have several."""
        return super().is_authorized_asset(method=method, user=_as_member(user))

    def is_authorized_asset_alias(self, *, method: Any, user: User, details: Any = None) -> bool:
        return super().is_authorized_asset_alias(method=method, user=_as_member(user))

    def is_authorized_view(self, *, access_view: AccessView, user: User, team_name: str | None = None) -> bool:
        in_team = _for_dag_of(user, team_name)
        match access_view:
            # These two views cover a team's files that have never had a DAG. The rights on the team's DAGs apply.
            case AccessView.IMPORT_ERRORS_ALL:
                return super().is_authorized_view(access_view=AccessView.IMPORT_ERRORS, user=in_team)
            case AccessView.REPARSE_ALL:
                return super().is_authorized_dag(method="PUT", user=in_team)
            # Airflow names no team for the audit log, which holds the rows of all teams, so only an admin reads it.
            case AccessView.DAG_BUNDLES | AccessView.AUDIT_LOGS_ALL:
                rights = in_team
            case AccessView.IMPORT_ERRORS:
                rights = _as_member(user)
            case _:
                rights = user
        return super().is_authorized_view(access_view=access_view, user=rights)

    def filter_authorized_menu_items(self, menu_items: list[Any], user: User) -> list[Any]:
        """Airflow would offer the Config page also while it refuses to show the configuration."""
        is_hidden = conf.get("api", "expose_config").lower() in ("false", "f", "0")
        offered = [item for item in menu_items if not (is_hidden and item.value == "Config")]
        return super().filter_authorized_menu_items(offered, user)

    def batch_is_authorized_connection(self, requests: Sequence[Any], *, user: User) -> bool:
        return super().batch_is_authorized_connection(_without_new(requests, "connection", "conn_id"), user=user)

    def batch_is_authorized_pool(self, requests: Sequence[Any], *, user: User) -> bool:
        return super().batch_is_authorized_pool(_without_new(requests, "pool", "name"), user=user)

    # FAB's own lists are all or nothing.
    def get_authorized_dag_ids(self, *, user: User, method: Any = "GET", session: Any = None) -> set[str]:
        check = super().is_authorized_dag
        return _names("dag", session, lambda team: check(method=method, user=_for_dag_of(user, team)))

    def get_authorized_connections(self, *, user: User, method: Any = "GET", session: Any = None) -> set[str]:
        return _entries("connection", super().is_authorized_connection, user, method, session)

    def get_authorized_variables(self, *, user: User, method: Any = "GET", session: Any = None) -> set[str]:
        return _entries("variable", super().is_authorized_variable, user, method, session)

    def get_authorized_pools(self, *, user: User, method: Any = "GET", session: Any = None) -> set[str]:
        return _entries("pool", super().is_authorized_pool, user, method, session)


def _entries(kind: ownership.Kind, check: Callable[..., bool], user: User, method: str, session: Any) -> set[str]:
    return _names(kind, session, lambda team: check(method=method, user=_for_entry_of(user, team, method)))


def _without_new(requests: Sequence[Any], kind: ownership.Kind, field: str) -> list[Any]:
    """Airflow asks about a new entry twice: as if it were shared, and for the team that it names. Drop the first.

    `rest_api` refuses a new entry that names no team.
    """
    shared = _names(kind, None, lambda team: team is None)
    return [
        each
        for each in requests
        if each["method"] == "DELETE" or each["details"].team_name or getattr(each["details"], field) in shared
    ]
