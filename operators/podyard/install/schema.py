"""The setup Job's work on Airflow's database."""

import sys
from pathlib import Path

import airflow.migrations
from airflow.providers.fab.auth_manager.cli_commands.utils import get_application_builder
from airflow.utils.db import upgradedb
from alembic.script import ScriptDirectory

from podyard.install.database import has_table, is_current, schema_stamp
from podyard.metadata import Connection
from podyard.settings.teams import Team

_SET_POOL = """
INSERT INTO slot_pool (pool, slots, team_name, include_deferred) VALUES (%s, %s, %s, false)
ON CONFLICT (pool) DO UPDATE SET slots = excluded.slots, team_name = excluded.team_name
"""
_ADD_DEFAULT_POOL = """
INSERT INTO slot_pool (pool, slots, team_name, include_deferred)
SELECT %s, slots, %s, include_deferred FROM slot_pool WHERE pool = 'default_pool' ON CONFLICT DO NOTHING
"""


def migrate(database: Connection) -> None:
    if not is_current(database):
        _refuse_newer_schema(database)
        upgradedb()


def is_known(revision: str) -> bool:
    scripts = ScriptDirectory(Path(airflow.migrations.__file__).parent).walk_revisions()
    return revision in {script.revision for script in scripts}


def _refuse_newer_schema(database: Connection) -> None:
    if not has_table(database, "alembic_version"):
        return
    for (revision,) in database.execute("SELECT version_num FROM alembic_version"):
        if not is_known(revision):
            sys.exit(
                f"The database's schema ({revision}) is newer than this image ({schema_stamp()}). "
                "Go back to the newer image, or restore a backup from before the upgrade."
            )


def add_teams(database: Connection, teams: list[Team]) -> None:
    for team in teams:
        database.execute("INSERT INTO team (name) VALUES (%s) ON CONFLICT DO NOTHING", [team.name])
        database.execute(_ADD_DEFAULT_POOL, [f"default_pool_{team.name}", team.name])
        for pool, slots in team.pools.items():
            database.execute(_SET_POOL, [pool, slots, team.name])


def add_first_admin(database: Connection, password: str) -> None:
    """Only into an empty user table: an admin who was removed stays removed."""
    if database.execute("SELECT 1 FROM ab_user").fetchone():
        return
    with get_application_builder() as builder:
        users = builder.sm
        users.sync_roles()
        if not users.add_user("admin", "First", "Admin", "admin@podyard.invalid", users.find_role("Admin"), password):
            sys.exit("Could not add the first admin.")


def stamp(database: Connection) -> None:
    with database.transaction():
        database.execute("CREATE TABLE IF NOT EXISTS podyard_schema (stamp text NOT NULL)")
        database.execute("DELETE FROM podyard_schema")
        database.execute("INSERT INTO podyard_schema VALUES (%s)", [schema_stamp()])
