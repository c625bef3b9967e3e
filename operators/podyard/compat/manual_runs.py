"""Triggers a DAG run through the database.

Relies on `airflow.api.common.trigger_dag`, which `airflow dags trigger` calls. The REST API needs a user's login, which
`podyard doctor` does not have, and the command would import Airflow once for each team.
"""

from typing import Any

from airflow.api.common.trigger_dag import trigger_dag
from airflow.utils.types import DagRunTriggeredByType


def trigger_run(dag_id: str, run_id: str, conf: dict[str, Any]) -> None:
    trigger_dag(dag_id, run_id=run_id, conf=conf, triggered_by=DagRunTriggeredByType.CLI)
