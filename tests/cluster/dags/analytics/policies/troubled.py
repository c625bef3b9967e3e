"""Tasks whose own pods do not start, or not at once."""

from airflow.sdk import DAG, task
from kubernetes import client as k8s


def in_pod(task_id, **container):
    spec = k8s.V1PodSpec(containers=[k8s.V1Container(name="base", **container)])
    task(task_id=task_id, executor_config={"pod_override": k8s.V1Pod(spec=spec)})(lambda: None)()


with DAG("pods_refused"):
    in_pod("foreign", image="elsewhere.example/tool")
    in_pod("bad_name", image="localhost/Not A Name")
    in_pod("greedy", resources=k8s.V1ResourceRequirements(requests={"cpu": "1000"}))

with DAG("pod_waits"):
    in_pod("patient")
