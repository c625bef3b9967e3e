from airflow.providers.fab.auth_manager.fab_auth_manager import FabAuthManager
from airflow.providers.fab.auth_manager.models import Role, User
from sqlalchemy import select
from werkzeug.security import check_password_hash

from podyard.compat.fab import user_with_roles
from tests.compat.migrated import PASSWORD


def test_the_first_admin_has_the_role_and_the_password(session):
    admin = session.scalars(select(User)).unique().one()
    assert (admin.username, [role.name for role in admin.roles]) == ("admin", ["Admin"])
    assert check_password_hash(admin.password, PASSWORD)


def test_fab_decides_by_the_given_roles_alone(session):
    roles = {role.name: role for role in session.scalars(select(Role)).unique()}
    users = [user_with_roles(roles[name] for name in names) for names in ([], ["sales:viewer"], ["sales:editor"])]
    manager = FabAuthManager()
    assert [manager.is_authorized_dag(method="GET", user=user) for user in users] == [False, True, True]
    assert [manager.is_authorized_dag(method="PUT", user=user) for user in users] == [False, False, True]
