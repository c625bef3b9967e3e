"""A DAG for each team that passes through delivery, the scheduler, the team's runner and its secret store."""

from datetime import UTC, datetime, timedelta
from typing import Any

from podyard import settings

SUFFIX = "__podyard_canary"
_FILE = """\
# Podyard adds this Airflow DAG to the team's bundle while monitoring.canary is on.
from podyard.monitoring.canary import build

dag = build({team!r}, __file__)
"""


def dag_id(team: str) -> str:
    return team + SUFFIX


def file_of(team: str) -> tuple[str, bytes]:
    return f"{team}/{SUFFIX[1:]}.py", _FILE.format(team=team).encode()


def build(team: str, file: str) -> Any:
    from airflow.providers.standard.operators.python import PythonOperator
    from airflow.sdk import DAG

    dag = DAG(
        dag_id(team),
        description=__doc__,
        schedule="*/5 * * * *",
        start_date=datetime(2022, 1, 1, tzinfo=UTC),
        dagrun_timeout=timedelta(minutes=10),
        max_active_runs=1,
        catchup=False,
        is_paused_upon_creation=False,
        tags={"podyard", *settings.current().policies.required_tags},
    )
    dag.fileloc = file
    PythonOperator(task_id="sing", python_callable=_ask_the_secret_store, queue="runner", retries=0, dag=dag)
    return dag


def _ask_the_secret_store() -> None:
    from podyard.secrets import pipeline_settings

    # "Absent" is an answer. A store that gives none raises.
    pipeline_settings("podyard_canary")
