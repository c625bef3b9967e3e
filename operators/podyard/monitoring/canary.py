"""Each team's canary DAG, which exercises DAG delivery, the scheduler, the team's runner and its secret store."""

from datetime import UTC, datetime, timedelta
from typing import Any

from podyard import settings

SUFFIX = "__podyard_canary"
_FILE = """\
# Podyard adds this Airflow DAG to the team's bundle for `podyard doctor` and monitoring.canary.
from podyard.monitoring.canary import build

dag = build({team!r}, __file__)
"""
DATABASE_IS_OPEN = "The metadata database accepted a connection from this pod."
_CONNECT_TO_DATABASE = f"""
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

    release_settings = settings.current()
    dag = DAG(
        dag_id(team),
        description=__doc__,
        schedule="*/5 * * * *" if release_settings.monitoring.canary else None,
        start_date=datetime(2022, 1, 1, tzinfo=UTC),
        dagrun_timeout=timedelta(minutes=10),
        max_active_runs=2,
        catchup=False,
        default_args={"retries": 0},
        is_paused_upon_creation=False,
        tags={"podyard", *release_settings.policies.required_tags},
    )
    dag.fileloc = file
    first = ShortCircuitOperator(task_id="on_the_runner", python_callable=_check_runner, queue="runner", dag=dag)
    first >> PythonOperator(task_id="in_a_pod", python_callable=_read_secret_store, queue="pod", dag=dag)
    first >> KubernetesPodOperator(
        task_id="launch",
        image=release_settings.images.reference("loader"),
        cmds=["python", "-c", _CONNECT_TO_DATABASE, "{{ dag_run.conf.host }}", "{{ dag_run.conf.port }}"],
        dag=dag,
    )
    return dag


def _check_runner(dag_run: Any) -> bool:
    """Returns True only in a run of `podyard doctor`, which names the database. Only those runs start pods."""
    _read_secret_store()
    return "host" in (dag_run.conf or {})


def _read_secret_store() -> None:
    from podyard.secrets import pipeline_settings

    # A missing secret is fine. An unavailable store raises an error.
    pipeline_settings("podyard_canary")
