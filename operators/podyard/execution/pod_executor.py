import time
from copy import deepcopy
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, cast

from airflow.executors import workloads
from airflow.models.taskinstance import TaskInstance
from airflow.models.taskinstancekey import TaskInstanceKey
from airflow.providers.cncf.kubernetes.executors.kubernetes_executor import KubernetesExecutor
from airflow.providers.cncf.kubernetes.pod_generator import make_safe_label_value
from airflow.utils.session import create_session
from airflow.utils.state import TaskInstanceState
from cachetools import LRUCache
from kubernetes import client as k8s
from pydantic import TypeAdapter
from sqlalchemy import select

from podyard import settings
from podyard.execution import memory
from podyard.execution.notes import tell_author, tell_of_wait
from podyard.execution.pending_pods import PendingPods
from podyard.operators import diagnosis, orphans
from podyard.operators.streams import API_ERRORS, REQUEST_TIMEOUT
from podyard.policies import labels
from podyard.policies.hardening import fill
from podyard.policies.overrides import OverrideRefused, check_executor_config

SWEEP_SECONDS = 60
LOOK_SECONDS = 4
REFUSAL_PAUSE = timedelta(seconds=2)

_WORKLOAD: TypeAdapter[Any] = TypeAdapter(workloads.All)


class PodExecutor(KubernetesExecutor):
    """KubernetesExecutor for one team.

    It sees the author's `pod_override` apart from the pod, which the hook cannot, and it writes into the task's log
    what the stock one tells only the scheduler's.
    """

    _sweep_at = _look_at = _resume_at = 0.0

    def sync(self) -> None:
        now, namespace = time.monotonic(), self.kube_config.executor_namespace
        if now < self._resume_at:
            return
        try:
            super().sync()
            if self.running and now > self._look_at:
                self._look_at = now + LOOK_SECONDS
                self._attend_to_pending_pods()
            if now > self._sweep_at:
                self._sweep_at = now + SWEEP_SECONDS
                orphans.remove_orphans(self.kube_client, namespace)
                orphans.remove_finished(
                    self.kube_client, namespace, timedelta(hours=settings.current().upkeep.pod_hours)
                )
        except API_ERRORS as error:
            # One team's missing namespace or Role must not stop the scheduler of all.
            self.log.warning("Could not look after the pods in %s: %s", namespace, error)
            self._resume_at = now + LOOK_SECONDS

    @cached_property
    def _pending(self) -> PendingPods:
        return PendingPods(self.kube_client, self.kube_config.executor_namespace, f"airflow-worker={self.job_id}")

    def _attend_to_pending_pods(self) -> None:
        for pod in self._pending.slow():
            workload = _workload_of(pod)
            if not workload or workload.key not in self.running:
                continue
            if _is_unwanted(pod, workload):
                self._remove(pod, workload)
                self.running.discard(workload.key)
            elif (obstacle := self._pending.news_of(pod)) and obstacle.hopeless:
                self._remove(pod, workload)
                self._give_up(workload, obstacle.cause)
            elif obstacle and obstacle.patience:
                tell_author(
                    self.team_name, workload, f"Waiting a little, in case it passes. {obstacle.cause}", "warning"
                )
            elif obstacle:
                tell_of_wait(self.team_name, workload, obstacle.cause)

    def _remove(self, pod: k8s.V1Pod, workload: Any) -> None:
        place = {"pod_name": pod.metadata.name, "namespace": pod.metadata.namespace}
        cast(Any, self.kube_scheduler).patch_pod_revoked(**place)
        cast(Any, self.kube_scheduler).delete_pod(**place)
        self.pod_launch_attempts.pop(workload.key, None)

    def _give_up(self, workload: Any, cause: str) -> None:
        tell_author(self.team_name, workload, cause)
        self.pod_launch_attempts.pop(workload.key, None)
        self.task_publish_retries.pop(workload.key, None)
        self.fail(workload.key, cause)

    def execute_async(self, key: Any, command: Any, queue: str | None = None, executor_config: Any = None) -> None:
        (workload,) = command
        try:
            check_executor_config(executor_config)
        except OverrideRefused as refusal:
            self._give_up(workload, str(refusal))
        else:
            super().execute_async(key, command, queue, _labelled(executor_config, workload))

    def _handle_pod_publish_error(self, task: Any, e: Exception) -> bool:
        (workload,) = task.command
        if not isinstance(e, k8s.ApiException):
            tell_author(self.team_name, workload, f"The task's pod could not be made: {e.__cause__ or e}")
            return super()._handle_pod_publish_error(task, e)
        obstacle = diagnosis.why_refused(e)
        if obstacle.hopeless:
            self._give_up(workload, obstacle.cause)
            return False
        # The stock executor would fail the task. It waits instead, until Airflow revokes it as stuck in the queue.
        if not self.task_publish_retries[task.key]:
            tell_of_wait(self.team_name, workload, obstacle.cause)
        self.task_publish_retries[task.key] += 1
        cast(Any, self.task_queue).put(task)
        self.create_pods_after = datetime.now() + REFUSAL_PAUSE
        return True

    def end(self) -> None:
        # The watcher has inherited the scheduler's handler for SIGTERM, so each team's would be waited for for 20 s.
        for watcher in self.kube_scheduler.kube_watchers.values() if self.kube_scheduler else ():
            watcher.kill()
        super().end()

    def revoke_task(self, *, ti: TaskInstance) -> None:
        """Airflow queues the same try again at once, so one that still waits here would get two pods."""
        waiting = cast(Any, self.task_queue)
        for _ in range(waiting.qsize()):
            job = waiting.get_nowait()
            waiting.task_done()
            if job.key != ti.key:
                waiting.put(job)
        super().revoke_task(ti=ti)

    @cached_property
    def _concluded(self) -> LRUCache[Any, str]:
        """The latest pod that has ended, by task."""
        return LRUCache(10_000)

    def _change_state(self, results: Any, **options: Any) -> None:
        # Deleting a pod reports its end twice more. By then a rescheduled sensor may be back under the same key.
        if self._concluded.get(results.key) == results.pod_name:
            return
        if results.state is None and _left_its_task_running(results):
            results = results._replace(state=TaskInstanceState.FAILED)
        elif results.state == TaskInstanceState.FAILED and results.key in self.running:
            # Before the pod is deleted, and its reasons with it.
            self._tell_why_it_failed(results)
        super()._change_state(results, **options)
        if results.state in (None, TaskInstanceState.FAILED):
            self._concluded[results.key] = results.pod_name

    def _tell_why_it_failed(self, results: Any) -> None:
        attempt = self.pod_launch_attempts.get(results.key)
        try:
            read = cast(Any, self.kube_client).read_namespaced_pod
            pod = read(results.pod_name, results.namespace, _request_timeout=REQUEST_TIMEOUT)
        except API_ERRORS:
            pod, cause = None, f"The task's pod {results.pod_name} was deleted before it had finished."
        else:
            cause = diagnosis.why_died(pod, memory.SETTING_OF_A_POD) or "The task's pod failed."
        # There is no attempt for a pod that was adopted from another scheduler.
        tell_author(self.team_name, attempt.job.command[0] if attempt else pod and _workload_of(pod), cause)


def _workload_of(pod: k8s.V1Pod) -> Any:
    """None for a pod that only looks like the executor's: any task may make one with those labels."""
    try:
        return _WORKLOAD.validate_json((pod.spec.containers[0].args or [""])[-1])
    except ValueError:
        return None


def _is_unwanted(pod: k8s.V1Pod, workload: Any) -> bool:
    """Its task was cleared or marked while the pod waited. Airflow would leave the pod until it starts."""
    if not isinstance(workload, workloads.ExecuteTask):
        return False
    awaited = (TaskInstance.id == workload.ti.id) & TaskInstance.state.in_(["queued", "running"])
    # A busy node may still call a pod pending whose task has ended, and whose callbacks and log have not.
    ran_there = TaskInstance.hostname == pod.metadata.name
    same_task = {name: getattr(workload.ti, name) for name in ("dag_id", "run_id", "task_id", "map_index")}
    return not _exists(awaited | ran_there, *(getattr(TaskInstance, name) == it for name, it in same_task.items()))


def _left_its_task_running(results: Any) -> bool:
    """A supervisor reports nothing of a killed task that has retries left, and Airflow would wait five minutes."""
    return isinstance(key := results.key, TaskInstanceKey) and _exists(
        TaskInstance.filter_for_tis([key]), TaskInstance.state == "running", TaskInstance.hostname == results.pod_name
    )


def _exists(*conditions: Any) -> bool:
    with create_session(scoped=False) as session:
        return bool(session.scalar(select(TaskInstance.id).where(*conditions)))


def _labelled(executor_config: Any, workload: Any) -> dict[str, Any]:
    """Tell the pod hook, through labels, the task's size and project."""
    config = deepcopy(executor_config or {})
    pod = config.setdefault("pod_override", k8s.V1Pod())
    if isinstance(pod, k8s.V1Pod):
        project = make_safe_label_value(labels.project_of(getattr(workload, "dag_rel_path", "")))
        known = {labels.PROJECT: project, labels.SIZE: config.get("size")}
        fill(pod, metadata=k8s.V1ObjectMeta())
        pod.metadata.labels = (pod.metadata.labels or {}) | {name: value for name, value in known.items() if value}
    return config
