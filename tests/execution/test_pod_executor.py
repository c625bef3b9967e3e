import pytest
from airflow.providers.cncf.kubernetes.executors.kubernetes_executor import KubernetesExecutor
from kubernetes.client import ApiException, V1ObjectMeta, V1Pod

from podyard.execution import pod_executor
from podyard.execution.pod_executor import PodExecutor


@pytest.mark.parametrize("error", [ApiException(403, "Forbidden"), ValueError("invalid literal for int()")], ids=repr)
def test_one_teams_error_neither_stops_the_scheduler_nor_is_tried_at_each_loop(monkeypatch, error):
    tries = []

    def refused(executor):
        tries.append(executor)
        raise error

    monkeypatch.setattr(KubernetesExecutor, "sync", refused)
    executor = PodExecutor()
    executor.sync()
    executor.sync()
    assert tries == [executor]


@pytest.mark.parametrize(
    ("state", "hostname", "is_latest_try", "unwanted"),
    [
        ("queued", "", True, False),
        ("failed", "", True, True),
        ("queued", "an-earlier-pod", False, True),
        ("success", "this-pod", True, False),
        ("failed", "this-pod", False, False),
    ],
)
def test_a_pending_pod_is_removed_only_if_its_task_neither_awaits_it_nor_ran_in_it(
    metadata, make_workload, state, hostname, is_latest_try, unwanted
):
    task = metadata.add_task(state=state, hostname=hostname, working_set=is_latest_try or None)
    assert pod_executor._is_unwanted(V1Pod(metadata=V1ObjectMeta(name="this-pod")), make_workload(**task)) is unwanted
