"""A loop whose process is killed in the second iteration, for tests/cluster/test_monitored_dag_kinds.py."""

import os
import signal

from airflow.sdk import task, task_group

from podyard import make_pipeline


def pipeline(context):
    @task
    def spread(number):
        return number

    @task
    def dies_later(*, loop):
        if loop.index == 2:
            os.kill(os.getpid(), signal.SIGKILL)

    @task_group
    def body():
        spread.expand(number=[1, 2]) >> dies_later()

    body.loop(max_iterations=3)


make_pipeline(pipeline, default_args={"retries": 0, "queue": "runner"})
