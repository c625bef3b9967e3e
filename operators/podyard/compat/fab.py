"""The FAB provider's users.

Relies on FAB's permission checks reading only `user.perms`, and on the application builder of its command line. FAB
has no way to check a subset of a user's roles. `airflow users create` takes the password as an argument, which every
process on the node can read.

Also relies on `User.token_generation`. FAB refuses every token and session of an earlier generation, but it starts a
new one only when a password changes.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

from airflow.providers.fab.auth_manager.cli_commands.utils import get_application_builder
from airflow.providers.fab.auth_manager.fab_auth_manager import FabAuthManager
from airflow.providers.fab.auth_manager.models import Role, User
from sqlalchemy import event, inspect


@dataclass
class _Permissions:
    perms: set[tuple[str, str]]


def user_with_roles(roles: Iterable[Role]) -> User:
    """Returns an object that FAB's `is_authorized_*` methods accept as a user who has only these roles."""
    pairs = {(each.action.name, each.resource.name) for role in roles for each in role.permissions}
    return cast(User, _Permissions(pairs))


@cache
def end_logins_on_deactivation() -> None:
    """Activation ends them too, which covers a user who was deactivated by an earlier release or in SQL."""

    @event.listens_for(User, "before_update")
    def start_new_generation(_mapper: Any, _connection: Any, user: User) -> None:
        state: Any = inspect(user)
        user_id = user.id
        if state.attrs.active.history.has_changes():
            user.token_generation = User.token_generation + 1
            event.listen(state.session, "after_commit", lambda _: FabAuthManager.evict_cached_user(user_id), once=True)


def add_admin(username: str, email: str, password: str) -> bool:
    """Creates the roles, then the user. Returns whether the user was added."""
    with get_application_builder() as builder:
        users = builder.sm
        users.sync_roles()
        return bool(users.add_user(username, "First", "Admin", email, users.find_role("Admin"), password))
