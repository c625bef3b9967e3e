import json
from queue import Queue
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.providers.cncf.kubernetes.executors.kubernetes_executor_types import (
    TASK_INSTANCE_ID_ANNOTATION,
    KubernetesResults,
)
from airflow.providers.cncf.kubernetes.executors.kubernetes_executor_utils import AirflowKubernetesScheduler
from airflow.providers.cncf.kubernetes.pod_generator import workload_to_command_args
from kubernetes.client import ApiException, V1Container, V1ObjectMeta, V1Pod, V1PodSpec

from podyard.compat.kubernetes_executor import HookedKubernetesExecutor, workload_of


class Executor(HookedKubernetesExecutor):
    """The stock code runs unchanged down to its calls to Kubernetes."""

    def __init__(self, metadata):
        super().__init__()
        self.metadata, self.events, self.retries = metadata, [], True
        self.task_queue = Queue()
        self.kube_scheduler = Mock(AirflowKubernetesScheduler)
        self.kube_config.delete_worker_pods_on_failure = True
        self._should_create_pod_for_job = lambda job: True
        self.pods = []

    def list_pods(self, **selectors):
        return self.pods

    def on_pod_not_created(self, workload, error, *, first):
        self.events.append((workload, error.status, first))
        return self.retries

    def on_pod_failed(self, workload, pod_name):
        self.events.append((workload, pod_name, self.deleted()))

    def submit(self, workload):
        self.queue_workload(workload, session=None)
        self.trigger_workloads(open_slots=1)
        return self.get_workload_key(workload)

    def report_end(self, key, pod_name, state=None):
        with self.metadata.sessions() as session:
            self._change_state(KubernetesResults(key, state, pod_name, "sales", "1", None), session=session)

    def deleted(self):
        return [call.kwargs["pod_name"] for call in self.kube_scheduler.delete_pod.call_args_list]


@pytest.fixture
def executor(metadata):
    return Executor(metadata)


def test_a_refused_pod_is_created_again_until_the_hook_gives_up(executor, make_workload):
    executor.kube_scheduler.run_next.side_effect = ApiException(403)
    key = executor.submit(workload := make_workload())
    for executor.retries in (True, True, False):
        assert key in executor.running
        executor._create_pods_sequentially()
    assert executor.events == [(workload, 403, True), (workload, 403, False), (workload, 403, False)]
    assert executor.get_event_buffer()[key][0] == "failed"
    assert not (executor.running or executor.pod_launch_attempts or executor.task_publish_retries)
    assert executor.task_queue.empty()


def test_a_failed_pod_is_reported_with_its_workload_before_it_is_deleted(executor, metadata, make_workload):
    key = executor.submit(workload := make_workload(**metadata.add_task(state="running")))
    executor.report_end(key, "pod", "failed")
    assert (executor.events, executor.deleted()) == ([(workload, "pod", [])], ["pod"])


@pytest.mark.parametrize(("host", "state"), [("pod", "failed"), ("a-later-pod", "running")])
def test_a_pod_that_ends_while_its_own_task_is_running_fails_the_task(executor, metadata, make_workload, host, state):
    key = executor.submit(make_workload(**metadata.add_task(state="running", hostname=host)))
    executor.report_end(key, "pod")
    assert executor.get_event_buffer()[key][0] == state


def test_a_repeated_end_neither_deletes_the_pod_again_nor_ends_the_sensors_next_poke(executor, make_workload):
    key = executor.submit(sensor := make_workload())
    executor.report_end(key, "first")
    executor.submit(sensor)
    executor.report_end(key, "first")
    assert (executor.deleted(), executor.running) == (["first"], {key})
    executor.report_end(key, "second")
    assert (executor.deleted(), executor.running) == (["first", "second"], set())


def test_a_revoked_task_gets_no_pod(executor, make_workload):
    executor.submit(revoked := make_workload())
    kept = executor.submit(make_workload(task_id="other"))
    executor.revoke_task(ti=revoked.ti)
    assert [job.key for job in executor.task_queue.queue] == [kept]


def test_a_revoked_pod_frees_its_slot(executor, make_workload):
    executor.submit(workload := make_workload())
    executor.revoke_pod(V1Pod(metadata=V1ObjectMeta(name="pod", namespace="sales")), workload)
    executor.kube_scheduler.patch_pod_revoked.assert_called_once_with(pod_name="pod", namespace="sales")
    assert (executor.deleted(), executor.running, executor.pod_launch_attempts) == (["pod"], set(), {})


def test_the_watchers_are_killed_before_the_stock_code_waits_for_them(executor):
    executor.result_queue, executor._manager = Queue(), Mock()
    executor.kube_scheduler.kube_watchers = {"sales": SimpleNamespace(kill=lambda: executor.events.append("kill"))}
    executor.kube_scheduler.terminate.side_effect = lambda: executor.events.append("terminate")
    executor.end()
    assert executor.events == ["kill", "terminate"]


def test_a_pods_workload_is_read_from_its_arguments(make_workload):
    def pod(args):
        return V1Pod(spec=V1PodSpec(containers=[V1Container(name="base", args=args)]))

    workload = make_workload()
    assert workload_of(pod(workload_to_command_args(workload))).ti == workload.ti
    assert [workload_of(pod(args)) for args in (None, ["sleep", "1"])] == [None, None]


@pytest.mark.parametrize("named_in", ["arguments", "annotations", None])
def test_a_pod_from_airflow_3_3_or_with_rewritten_arguments_is_adopted(executor, make_workload, named_in):
    ti = make_workload().ti
    task = {name: str(getattr(ti, name)) for name in ("dag_id", "task_id", "run_id", "try_number")}
    old_workload = ["--json-string", json.dumps({"ti": task | {"id": str(ti.id)}})]
    main = V1Container(name="base", args=old_workload if named_in == "arguments" else ["sh"])
    annotations = task | ({TASK_INSTANCE_ID_ANNOTATION: str(ti.id)} if named_in == "annotations" else {})
    spec = V1PodSpec(containers=[V1Container(name="proxy"), main])
    executor.pods = [V1Pod(metadata=V1ObjectMeta(name="old", annotations=annotations), spec=spec)]
    executor.scheduler_job_id, executor.kube_client, executor._adopt_completed_pods = "2", Mock(), Mock()
    orphan = Mock(id=ti.id, key=ti.key, queued_by_job_id=1)
    assert executor.try_adopt_task_instances([orphan]) == ([] if named_in else [orphan])


def test_the_scheduler_leaves_a_task_queued_if_it_cannot_be_revoked(executor, make_workload):
    executor.list_pods = Mock(side_effect=ApiException(403))
    scheduler = Mock(**{"_executor_to_workloads.return_value": {executor: [make_workload().ti]}})
    SchedulerJobRunner._handle_tasks_stuck_in_queued(scheduler, session=Mock())
    executor.list_pods.assert_called_once()
    scheduler._maybe_requeue_stuck_ti.assert_not_called()


def test_a_failure_to_explain_a_failed_pod_still_fails_its_task(executor, metadata, make_workload):
    key = executor.submit(make_workload(**metadata.add_task(state="running")))
    executor.on_pod_failed = Mock(side_effect=ValueError)
    executor.report_end(key, "pod", "failed")
    assert executor.get_event_buffer()[key][0] == "failed"
