import uuid
from types import SimpleNamespace

import pytest
from airflow.executors.workloads import ExecuteTask
from airflow.models.taskinstancekey import TaskInstanceKey
from airflow.providers.cncf.kubernetes.executors.kubernetes_executor import KubernetesExecutor
from airflow.providers.cncf.kubernetes.executors.kubernetes_executor_types import KubernetesResults
from kubernetes.client import ApiException, V1ObjectMeta, V1Pod
from sqlalchemy.orm import sessionmaker

from podyard.execution import pod_executor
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


@pytest.fixture
def sessions(metadata, monkeypatch):
    sessions = sessionmaker(metadata.engine)
    monkeypatch.setattr(pod_executor, "create_session", lambda scoped: sessions())
    return sessions


def test_the_echo_of_a_pods_end_neither_deletes_it_again_nor_ends_the_sensors_next_poke(sessions):
    executor, key, deleted = PodExecutor(), TaskInstanceKey("daily", "sensor", "run"), []
    executor.kube_scheduler = SimpleNamespace(delete_pod=lambda pod_name, namespace: deleted.append(pod_name))

    def report_the_end_of(pod):
        with sessions() as session:
            executor._change_state(KubernetesResults(key, None, pod, "sales", "1", None), session=session)

    executor.running.add(key)
    report_the_end_of("first")
    executor.running.add(key)
    report_the_end_of("first")
    assert (deleted, executor.running) == (["first"], {key})
    report_the_end_of("second")
    assert (deleted, executor.running) == (["first", "second"], set())


@pytest.mark.parametrize(
    ("state", "hostname", "same_try", "unwanted"),
    [
        ("queued", "", True, False),
        ("failed", "", True, True),
        ("queued", "an-earlier-pod", False, True),
        ("success", "this-pod", True, False),
        ("up_for_retry", "this-pod", False, False),
    ],
)
@pytest.mark.usefixtures("sessions")
def test_a_pending_pod_is_removed_only_if_its_task_neither_awaits_it_nor_ran_in_it(
    metadata, state, hostname, same_try, unwanted
):
    task = metadata.add_task(state=state, hostname=hostname) | ({} if same_try else {"id": uuid.uuid4()})
    workload = ExecuteTask.model_construct(ti=SimpleNamespace(**task))
    assert pod_executor._is_unwanted(V1Pod(metadata=V1ObjectMeta(name="this-pod")), workload) is unwanted
