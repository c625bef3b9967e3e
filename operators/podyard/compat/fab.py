"""The FAB provider's users, outside a request.

Relies on FAB's permission checks reading only `user.perms`, and on the application builder of its command line. FAB
has no way to check a subset of a user's roles. `airflow users create` takes the password as an argument, which every
process on the node can read.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

from airflow.providers.fab.auth_manager.cli_commands.utils import get_application_builder
from airflow.providers.fab.auth_manager.models import Role, User


@dataclass
class _Permissions:
    perms: set[tuple[str, str]]


def user_with_roles(roles: Iterable[Role]) -> User:
    """Returns an object that FAB's `is_authorized_*` methods accept as a user who has only these roles."""
    pairs = {(each.action.name, each.resource.name) for role in roles for each in role.permissions}
    return cast(User, _Permissions(pairs))


def add_admin(username: str, email: str, password: str) -> bool:
    """Creates the roles, then the user. Returns whether the user was added."""
    with get_application_builder() as builder:
        users = builder.sm
        users.sync_roles()
        return bool(users.add_user(username, "First", "Admin", email, users.find_role("Admin"), password))
