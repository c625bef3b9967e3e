"""The setup Job's work on Airflow's database."""

import sys
from pathlib import Path

import airflow.migrations
from airflow.providers.fab.auth_manager.cli_commands.utils import get_application_builder
from airflow.utils.db import upgradedb
from alembic.script import ScriptDirectory

from podyard.install.database import Connection, has_table, schema_stamp


def migrate(database: Connection) -> None:
    if has_table(database, "podyard_schema"):
        if (schema_stamp(),) in database.execute("SELECT stamp FROM podyard_schema"):
            return
    _refuse_newer_schema(database)
    upgradedb()


def _refuse_newer_schema(database: Connection) -> None:
    if not has_table(database, "alembic_version"):
        return
    known = {script.revision for script in ScriptDirectory(Path(airflow.migrations.__file__).parent).walk_revisions()}
    for (revision,) in database.execute("SELECT version_num FROM alembic_version"):
        if revision not in known:
            sys.exit(
                f"The database's schema ({revision}) is newer than this image ({schema_stamp()}). "
                "Go back to the newer image, or restore a backup from before the upgrade."
            )


def add_teams(database: Connection, names: list[str]) -> None:
    database.execute("INSERT INTO team (name) SELECT unnest(%s::text[]) ON CONFLICT DO NOTHING", [names])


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
