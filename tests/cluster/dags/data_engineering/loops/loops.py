"""Task loops, for tests/cluster/test_loops.py."""

import os

from airflow.sdk import DAG, task, task_group

from podyard import settings
from podyard.operators import PodOperator, RestLoader


def describe(*, loop, task):
    print(f"iteration {loop.index} of {task.task_id}")
    hours = task.execution_timeout.total_seconds() / 3600
    return {"index": loop.index, "host": os.uname().nodename, "hours": hours, "team": os.environ["AIRFLOW_CTX_TEAM"]}


def enough(*, loop):
    return loop.result["index"] == 2


@task_group
def python():
    task(task_id="light", queue="runner")(describe)() >> task(task_id="heavy")(describe)()


@task_group
def pods():
    echo = PodOperator(
        task_id="echo",
        image=settings.current().images.reference("loader"),
        cmds=["sh", "-c", "echo iteration {{ loop.index }} of pods.echo"],
        on_finish_action="keep_pod",
    )
    echo >> RestLoader(
        task_id="load",
        conn_id="rates_api",
        endpoint="rates",
        paging={"kind": "page", "size": 200},
        table="{{ dag_run.conf.get('table') }}",
        destination_conn_id="warehouse",
    )


with DAG("loops"):
    python.loop(max_iterations=5, until=enough)
    pods.loop(max_iterations=2)
