"""The part of `dag_policy` that keeps a DAG's id with its team.

Airflow gives an id to whichever file it parsed last, and with it the DAG's runs, logs and XComs.
"""

import os
from functools import cache
from typing import Any

from podyard.policies.violation import violation
from podyard.projects.placement import team_of

# Set in the dag-processor alone. Airflow blanks its own variable for the database in the process that parses.
DATABASE_VARIABLE = "PODYARD_DAG_IDS_DATABASE"


@cache  # Each file is parsed in a process of its own.
def _taken_by_others(team: str) -> dict[str, str]:
    from podyard import metadata_db
    from podyard.compat import queries

    with metadata_db.connect(DATABASE_VARIABLE) as database:
        return queries.dags_outside_bundle(database, team)


def refuse_taken_id(dag: Any) -> None:
    team = team_of(dag)
    if DATABASE_VARIABLE not in os.environ or team is None or dag.dag_id.startswith(f"{team}__"):
        return
    if owner := _taken_by_others(team).get(dag.dag_id):
        remedy = f"Rename it, such as to {team}__{dag.dag_id}, or have {owner} delete theirs in Airflow"
        raise violation(dag, "the isolation of teams", f"the id {dag.dag_id} belongs to a DAG of {owner}", remedy)
