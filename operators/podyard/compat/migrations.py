"""Airflow's schema migrations.

Relies on `airflow.utils.db.upgradedb`, and on the Alembic scripts being in the package `airflow.migrations`.
`airflow db migrate` would cost the setup Job a second import of Airflow, and no command tells whether a revision is
newer than the installed release.
"""

from functools import cache
from pathlib import Path

import airflow.migrations
from airflow.utils.db import upgradedb
from alembic.script import ScriptDirectory


def upgrade() -> None:
    """Creates or migrates the tables of Airflow and of the FAB provider."""
    upgradedb()


def is_known(revision: str) -> bool:
    return revision in {script.revision for script in _scripts().walk_revisions()}


def is_latest(revision: str) -> bool:
    return revision in _scripts().get_heads()


@cache
def _scripts() -> ScriptDirectory:
    return ScriptDirectory(Path(airflow.migrations.__file__).parent)
