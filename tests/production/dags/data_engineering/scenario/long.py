"""Tasks that run until the test adds a row to the warehouse, which works also while Airflow is unavailable."""

import subprocess
import sys

from airflow.sdk import DAG, Connection, task
from kubernetes import client as k8s

from podyard import settings
from podyard.operators import FromConnection, PodOperator

WORK = """
import os, signal, sys, time, psycopg
if os.getpid() == 1:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
with psycopg.connect(os.environ["WAREHOUSE"], autocommit=True) as warehouse:
    print("work begins", flush=True)
    warehouse.execute("INSERT INTO starts VALUES (%s, %s)", sys.argv[1:])
    while not warehouse.execute("SELECT FROM gates WHERE run = %s", sys.argv[1:2]).rowcount:
        time.sleep(1)
print("work ends")
"""


def work(run_id, ti):
    warehouse = {"WAREHOUSE": Connection.get("warehouse").get_uri()}
    subprocess.run([sys.executable, "-c", WORK, run_id, ti.task_id], env=warehouse, check=True)


with DAG("long", default_args={"retries": 1}):
    # Airflow's own executor reads this annotation as a number when a new scheduler adopts the pod.
    annotated = k8s.V1Pod(metadata=k8s.V1ObjectMeta(annotations={"map_index": "eu-west"}))
    task(task_id="in_a_pod", executor_config={"pod_override": annotated})(work)()
    task(task_id="on_the_runner", queue="runner")(work)()
    PodOperator(
        task_id="operator_pod",
        image=settings.current().images.reference("loader"),
        cmds=["python", "-c", WORK, "{{ run_id }}", "operator_pod"],
        secret_env={"WAREHOUSE": FromConnection("warehouse")},
    )
