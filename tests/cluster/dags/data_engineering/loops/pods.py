"""A loop of operator pods, for tests/cluster/test_loops.py."""

from airflow.sdk import DAG, task_group

from podyard import settings
from podyard.operators import PodOperator, RestLoader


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


with DAG("loop_of_pods"):
    pods.loop(max_iterations=2)
