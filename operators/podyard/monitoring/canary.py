"""A DAG for each team that passes through delivery, the scheduler, the team's runner and its secret store."""

from datetime import UTC, datetime, timedelta
from typing import Any

from podyard import settings

SUFFIX = "__podyard_canary"
_FILE = """\
# Podyard adds this Airflow DAG to the team's bundle for `podyard doctor` and monitoring.canary.
from podyard.monitoring.canary import build

dag = build({team!r}, __file__)
"""
DATABASE_IS_OPEN = "The metadata database took a connection from this pod."
_KNOCK = f"""
import contextlib, socket, sys
with contextlib.suppress(OSError), socket.create_connection((sys.argv[1], int(sys.argv[2])), timeout=3):
    print({DATABASE_IS_OPEN!r})
"""


def dag_id(team: str) -> str:
    return team + SUFFIX


def file_of(team: str) -> tuple[str, bytes]:
    return f"{team}/{SUFFIX[1:]}.py", _FILE.format(team=team).encode()


def build(team: str, file: str) -> Any:
    from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
    from airflow.providers.standard.operators.python import PythonOperator, ShortCircuitOperator
    from airflow.sdk import DAG

    install = settings.current()
    dag = DAG(
        dag_id(team),
        description=__doc__,
        schedule="*/5 * * * *" if install.monitoring.canary else None,
        start_date=datetime(2022, 1, 1, tzinfo=UTC),
        dagrun_timeout=timedelta(minutes=10),
        max_active_runs=2,
        catchup=False,
        default_args={"retries": 0},
        is_paused_upon_creation=False,
        tags={"podyard", *install.policies.required_tags},
    )
    dag.fileloc = file
    sing = ShortCircuitOperator(task_id="sing", python_callable=_sing, queue="runner", dag=dag)
    sing >> PythonOperator(task_id="in_a_pod", python_callable=_ask_the_secret_store, queue="pod", dag=dag)
    sing >> KubernetesPodOperator(
        task_id="launch",
        image=install.images.reference("loader"),
        cmds=["python", "-c", _KNOCK, "{{ dag_run.conf.host }}", "{{ dag_run.conf.port }}"],
        dag=dag,
    )
    return dag


def _sing(dag_run: Any) -> bool:
    """Only `podyard doctor` names the database, and only its runs go on to start pods."""
    _ask_the_secret_store()
    return "host" in (dag_run.conf or {})


def _ask_the_secret_store() -> None:
    from podyard.secrets import pipeline_settings

    # "Absent" is an answer. A store that gives none raises.
    pipeline_settings("podyard_canary")
