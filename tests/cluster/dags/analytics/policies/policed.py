"""Plain DAGs that know nothing of the cluster's policies."""

import os
import subprocess
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.sdk import DAG, task

from podyard import settings
from podyard.k8s import in_cluster
from podyard.k8s.eviction import DO_NOT_EVICT

LOADER = settings.current().images.reference("loader")
NAMESPACE = "/api/v1/namespaces/podyard-analytics"


def restricted_pod(image=LOADER, container=None, **spec):
    context = {
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    main = {"name": "main", "image": image, "securityContext": context} | (container or {})
    return {"metadata": {"name": "dry"}, "spec": {"serviceAccountName": "podyard-task", "containers": [main]} | spec}


with DAG("policed", max_active_runs=1000):
    KubernetesPodOperator(
        task_id="stock",
        namespace="default",
        image=LOADER,
        cmds=["sh", "-c", "printf '\"%s %s %s\"' $AIRFLOW_CTX_TEAM $AIRFLOW_CTX_PROJECT $AIRFLOW_CTX_ENVIRONMENT >$0"],
        arguments=["/airflow/xcom/return.json"],
        do_xcom_push=True,
        deferrable=True,
        on_finish_action="keep_pod",
        executor_config={"size": "tested"},
    )

    @task(executor_config={"size": "tested"}, execution_timeout=timedelta(days=30))
    def own_pod(task):
        pod = in_cluster.connect().get(f"{NAMESPACE}/pods/{os.uname().nodename}").json()
        return {
            "labels": pod["metadata"]["labels"],
            "resources": pod["spec"]["containers"][0]["resources"],
            "context": [os.environ[f"AIRFLOW_CTX_{name}"] for name in ("TEAM", "PROJECT", "ENVIRONMENT")],
            "hours": task.execution_timeout / timedelta(hours=1),
        }

    @task(queue="runner")
    def past_the_hook():
        import httpx

        kubernetes = in_cluster.connect()
        pods = {
            "ordinary": restricted_pod(),
            "privileged": restricted_pod(container={"securityContext": {"privileged": True}}),
            "host path": restricted_pod(volumes=[{"name": "x", "hostPath": {"path": "/"}}]),
            "foreign image": restricted_pod("elsewhere.example/tool"),
            "look-alike registry": restricted_pod("localhost.example/tool"),
            "foreign init image": restricted_pod(
                initContainers=[restricted_pod("elsewhere.example/x", {"name": "first"})["spec"]["containers"][0]]
            ),
            "another account": restricted_pod(serviceAccountName="default"),
            "a named node": restricted_pod(nodeName="node1"),
            "past the quota": restricted_pod(container={"resources": {"requests": {"cpu": "1000"}}}),
        }
        replies = {name: kubernetes.post(f"{NAMESPACE}/pods?dryRun=All", json=pod) for name, pod in pods.items()}
        token = {"name": "dry", "annotations": {"kubernetes.io/service-account.name": "podyard-task"}}
        secret = {"metadata": token, "type": "kubernetes.io/service-account-token"}
        replies["a lasting token"] = kubernetes.post(f"{NAMESPACE}/secrets?dryRun=All", json=secret)
        answers = {name: "allowed" if reply.is_success else reply.json()["message"] for name, reply in replies.items()}
        own_token = in_cluster.TokenFile(in_cluster.SERVICE_ACCOUNT / "token")
        work = httpx.post("http://podyard-runner:8080/tasks", content="{}", auth=own_token, timeout=60)
        return answers | {"work for the runner": work.status_code}

    own_pod(), past_the_hook()

with DAG("runner_forgets"):

    @task(queue="runner")
    def litter():
        os.environ["LEFT_BEHIND"] = settings.left_behind = "yes"
        stray = subprocess.Popen(
            ["sleep", "600"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True
        )
        for folder in (Path.home(), Path(__file__).parent):
            (folder / "left-behind").touch()
        print("a line from the runner")
        return {"file": tempfile.mkstemp()[1], "stray": stray.pid, "host": os.uname().nodename}

    @task.sensor(poke_interval=1, timeout=240)
    def until_it_is_gone(left, task_reschedule_count):
        print(f"poke {task_reschedule_count}")
        assert "LEFT_BEHIND" not in os.environ
        assert not hasattr(settings, "left_behind")
        assert not [folder for folder in (Path.home(), Path(__file__).parent) if (folder / "left-behind").exists()]
        gone = not Path(left["file"]).exists() and not Path(f"/proc/{left['stray']}").exists()
        return gone and task_reschedule_count >= 2

    @task(queue="runner", execution_timeout=timedelta(minutes=4))
    def until_the_pod_is_protected():
        pod = f"/api/v1/namespaces/{settings.current().team_namespace('analytics')}/pods/{os.uname().nodename}"
        with in_cluster.connect() as kubernetes:
            while not kubernetes.get(pod).json()["metadata"]["annotations"].items() >= DO_NOT_EVICT.items():
                time.sleep(0.5)

    until_it_is_gone(litter()), until_the_pod_is_protected()

with DAG("policed_backfill", schedule="@yearly", start_date=datetime(2020, 1, 1), end_date=datetime(2020, 6, 1)):
    task(task_id="nothing", queue="runner")(lambda: None)()
