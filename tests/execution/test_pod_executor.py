from airflow.providers.cncf.kubernetes.executors.kubernetes_executor import KubernetesExecutor
from kubernetes.client import ApiException

from podyard.execution.pod_executor import PodExecutor


def test_one_teams_missing_rights_neither_stop_the_scheduler_nor_are_tried_at_each_loop(monkeypatch):
    tries = []

    def refused(executor):
        tries.append(executor)
        raise ApiException(403, "Forbidden")

    monkeypatch.setattr(KubernetesExecutor, "sync", refused)
    executor = PodExecutor()
    executor.sync()
    executor.sync()
    assert tries == [executor]
