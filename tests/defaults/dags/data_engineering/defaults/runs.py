"""The DAGs of the install with default values."""

import os
import signal
from datetime import timedelta

from airflow.sdk import Connection, task

from podyard import make_pipeline


def read_connection(*_):
    print(f"The host is {Connection.get('erp').host}, read on {os.uname().nodename}")


def green(context):
    task(task_id="on_the_runner", queue="runner")(read_connection)()
    task(task_id="in_a_pod")(read_connection)()


def red(context):
    @task(retries=1, retry_delay=timedelta(seconds=1), on_retry_callback=read_connection)
    def raises():
        raise ValueError("no luck")

    @task(retries=0)
    def killed():
        os.kill(os.getpid(), signal.SIGKILL)

    raises(), killed()


make_pipeline(green, name="green")
make_pipeline(red, name="red", default_args={"queue": "runner"}, deadline=timedelta(seconds=1))
