"""A run that misses its deadline, with a task that is killed and one whose retry callback reads the database."""

import os
import signal
from datetime import timedelta

from airflow.sdk import DAG, Connection, Variable, task

from podyard.monitoring.alerts import deadline_alert


def look_up(context):
    print("found", Variable.get("sales_variable"), Connection.get("sales_connection").conn_type)


with DAG("sales_troubled", deadline=deadline_alert(timedelta(seconds=1)), is_paused_upon_creation=False):

    @task(retries=0)
    def killed():
        os.kill(os.getpid(), signal.SIGKILL)

    @task(retries=1, on_retry_callback=look_up)
    def retried():
        raise ValueError("once more")

    killed(), retried()
