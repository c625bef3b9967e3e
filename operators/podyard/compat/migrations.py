"""Airflow's schema migrations.

Relies on `airflow.utils.db.upgradedb`, and on the Alembic scripts being in the package `airflow.migrations`.
`airflow db migrate` would cost the setup Job a second import of Airflow, and no command tells whether a revision is
newer than the installed release.
"""

from pathlib import Path

import airflow.migrations
from airflow.utils.db import upgradedb
from alembic.script import ScriptDirectory


def upgrade() -> None:
    """Creates or migrates the tables of Airflow and of the FAB provider."""
    upgradedb()


def is_known(revision: str) -> bool:
    scripts = ScriptDirectory(Path(airflow.migrations.__file__).parent).walk_revisions()
    return revision in {script.revision for script in scripts}
