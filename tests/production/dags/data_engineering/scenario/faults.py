import os
import signal
import time
from datetime import timedelta

from airflow.sdk import DAG, task
from kubernetes import client as k8s

from podyard import settings
from podyard.operators import CsvLoader, PodOperator

IMAGES = settings.current().images


def pod(spec=None, **container):
    return {
        "pod_override": k8s.V1Pod(
            spec=k8s.V1PodSpec(containers=[k8s.V1Container(name="base", **container)], **spec or {})
        )
    }


def nothing(number=None):
    print("all is well")


def exhaust_memory(ti):
    print("before the end")
    if ti.try_number == 1:
        print(len([b"x" * 2**20 for _ in range(4096)]))


def kill_itself():
    print("before the end")
    os.kill(os.getpid(), signal.SIGKILL)


def sleep():
    print("before the end")
    time.sleep(600)


with DAG("killed"):
    small = pod(resources=k8s.V1ResourceRequirements(limits={"memory": "500Mi"}))
    task(task_id="for_memory", executor_config=small, retries=1, retry_delay=timedelta(seconds=1))(exhaust_memory)()
    task(task_id="on_the_runner", queue="runner")(kill_itself)()
    task(task_id="with_its_supervisor")(sleep)()

with DAG("cannot_start"):
    for name, config in {
        "no_image": pod(image=f"{IMAGES.registry}/absent:1"),
        "no_node": pod({"node_selector": {"absent": "label"}}),
        "refused": pod(security_context=k8s.V1SecurityContext(run_as_user=0)),
        "no_room": pod(resources=k8s.V1ResourceRequirements(requests={"cpu": str(os.cpu_count())})),
    }.items():
        task(task_id=name, executor_config=config)(nothing)()

with DAG("brief"):
    task(queue="runner")(nothing)()

with DAG("loads", default_args={"retries": 1, "retry_delay": timedelta(seconds=1)}):
    CsvLoader(task_id="load", path="rows.csv", table="{{ dag_run.conf.table }}", destination_conn_id="warehouse")

with DAG("many_tasks", max_active_tasks=200):
    task(task_id="light", queue="runner")(nothing).expand(number=list(range(188)))
    task(task_id="own_pod")(nothing).expand(number=list(range(3)))
    PodOperator.partial(task_id="launch", image=IMAGES.reference("loader"), cmds=["true"]).expand(
        arguments=[[str(number)] for number in range(9)]
    )
