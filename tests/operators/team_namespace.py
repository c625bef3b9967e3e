"""A temporary team namespace on the cluster, for pods that this process launches."""

import json
import uuid
from contextlib import contextmanager

import pytest
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator

from podyard import settings
from podyard.operators import PodOperator
from podyard.operators.stock_operator import WatchInsteadOfSleeping
from podyard.settings.teams import TASK_SERVICE_ACCOUNT
from tools.stack.shell import wait_for

PASSWORD = 'p@ss/"wo\\rd\nпароль $(HOME)'


class TeamNamespace:
    def __init__(self, stack):
        self.stack, self.core, self.images = stack, stack.core, stack.images
        self.namespace = f"operators-{uuid.uuid4().hex[:6]}"

    def task(self, script="true", **arguments):
        return PodOperator(**self._arguments(script) | {"cpu": "1m", "memory": "32Mi"} | arguments)

    def stock_task(self, script, **arguments):
        """Returns a KubernetesPodOperator with the callback that the task policy adds."""
        policy_arguments = {"callbacks": [WatchInsteadOfSleeping], "kubernetes_conn_id": None, "in_cluster": False}
        return KubernetesPodOperator(
            **self._arguments(script) | policy_arguments | {"namespace": self.namespace} | arguments
        )

    def _arguments(self, script):
        cluster = self.stack.cluster
        return {
            "task_id": "work",
            "image": self.images["loader"],
            "cmds": ["sh", "-c", script],
            "config_file": cluster.kubeconfig and str(cluster.kubeconfig),
            "cluster_context": cluster.context,
        }

    def pods(self, attempt):
        return self.core.list_namespaced_pod(self.namespace, label_selector=f"run_id={attempt.run_id}").items

    def await_running(self, attempt):
        def running():
            return next((pod for pod in self.pods(attempt) if pod.status.phase == "Running"), None)

        return wait_for("the pod to run", running, 120)

    def await_gone(self, attempt):
        wait_for("the pod to go", lambda: not self.pods(attempt), 120)

    def secrets_of(self, pod):
        secrets = self.core.list_namespaced_secret(self.namespace).items
        return [s for s in secrets if any(owner.uid == pod.metadata.uid for owner in s.metadata.owner_references or [])]


@contextmanager
def temporary_team(stack):
    team = TeamNamespace(stack)
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    stack.core.create_namespace({"metadata": {"name": team.namespace, "labels": labels}})
    stack.core.create_namespaced_service_account(team.namespace, {"metadata": {"name": TASK_SERVICE_ACCOUNT}})
    values = {"teams": [{"name": "tests", "namespace": team.namespace}], "images": {"overrides": team.images}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PODYARD_SETTINGS", json.dumps(values))
        patch.setenv("PODYARD_TEAM", "tests")
        patch.setenv("AIRFLOW_CONN_BANK", json.dumps({"conn_type": "ftp", "host": "bank", "password": PASSWORD}))
        settings.current.cache_clear()
        try:
            yield team
        finally:
            settings.current.cache_clear()
            stack.core.delete_namespace(team.namespace)
