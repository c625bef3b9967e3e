"""A loop of Python tasks, for tests/cluster/test_loops.py."""

import os

from airflow.sdk import DAG, task, task_group


def describe(*, loop, task):
    print(f"iteration {loop.index} of {task.task_id}")
    hours = task.execution_timeout.total_seconds() / 3600
    return {"index": loop.index, "host": os.uname().nodename, "hours": hours, "team": os.environ["AIRFLOW_CTX_TEAM"]}


def enough(*, loop):
    return loop.result["index"] == 2


@task_group
def python():
    task(task_id="light", queue="runner")(describe)() >> task(task_id="heavy")(describe)()


with DAG("loop_of_python"):
    python.loop(max_iterations=5, until=enough)
