import os
import signal
from datetime import timedelta

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import task

from podyard import make_pipeline
from podyard.monitoring import attach_profile

LIGHT = {"retries": 0, "queue": "runner"}


def green(context):
    @task
    def profiled(dag_run=None):
        attach_profile(dag_run.conf)

    profiled()
    sql = "CREATE TEMP TABLE seen AS SELECT '{{ run_id }}' AS run FROM pg_catalog.pg_class LIMIT 1"
    SQLExecuteQueryOperator(task_id="query", conn_id="warehouse", sql=sql)


def red(context):
    @task(email="author@company.example")
    def raises():
        raise ValueError("no luck")

    @task(retries=1, retry_delay=timedelta(seconds=1))
    def killed():
        os.kill(os.getpid(), signal.SIGKILL)

    @task(queue="pod", email="author@company.example")
    def pod_dies():
        os.kill(os.getppid(), signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)

    raises(), killed(), pod_dies()


make_pipeline(green, default_args=LIGHT, name="green", deadline=timedelta(hours=1))
make_pipeline(red, default_args=LIGHT, name="red", deadline=timedelta(seconds=2))
