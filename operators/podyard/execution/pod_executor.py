import time
from copy import deepcopy
from datetime import timedelta
from functools import cached_property
from typing import Any, cast

from airflow.executors.workloads import ExecuteTask
from airflow.providers.cncf.kubernetes.pod_generator import make_safe_label_value
from airflow.utils.state import TaskInstanceState
from kubernetes import client as k8s

from podyard import settings
from podyard.compat.kubernetes_executor import HookedKubernetesExecutor, workload_of
from podyard.compat.try_state import find_try
from podyard.execution import memory
from podyard.execution.log_messages import tell_author, tell_of_wait
from podyard.execution.pending_pods import PendingPods
from podyard.k8s import orphaned_pods, pod_diagnosis
from podyard.k8s.watches import API_ERRORS, REQUEST_TIMEOUT
from podyard.policies import labels
from podyard.policies.hardening import fill
from podyard.policies.overrides import OverrideRefused, check_executor_config

SWEEP_SECONDS = 60
LOOK_SECONDS = 4


class PodExecutor(HookedKubernetesExecutor):
    """KubernetesExecutor for one team.

    It checks the author's `pod_override` before it is merged into the pod, which the pod hook cannot do. It also writes
    into the task's log why a pod was refused, does not start, or failed.
    """

    _sweep_at = _look_at = _resume_at = 0.0

    @property
    def _namespace(self) -> str:
        return str(self.kube_config.executor_namespace)

    def sync(self) -> None:
        now = time.monotonic()
        if now < self._resume_at:
            return
        try:
            super().sync()
            if self.running and now > self._look_at:
                self._look_at = now + LOOK_SECONDS
                self._check_pending_pods()
            if now > self._sweep_at:
                self._sweep_at = now + SWEEP_SECONDS
                orphaned_pods.remove_orphans(self.kube_client, self._namespace)
                orphaned_pods.remove_finished(
                    self.kube_client, self._namespace, timedelta(hours=settings.current().upkeep.pod_hours)
                )
        except Exception as error:
            # One team's missing namespace or Role, or one of its pods, must not stop the scheduler of all.
            unexpected = not isinstance(error, API_ERRORS)
            self.log.warning("Could not check the pods in %s: %s", self._namespace, error, exc_info=unexpected)
            self._resume_at = now + LOOK_SECONDS

    def execute_async(self, key: Any, command: Any, queue: str | None = None, executor_config: Any = None) -> None:
        (workload,) = command
        try:
            check_executor_config(executor_config)
        except OverrideRefused as refusal:
            self._fail_with_note(workload, str(refusal))
        else:
            super().execute_async(key, command, queue, _labelled(executor_config, workload))

    def on_pod_not_created(self, workload: Any, error: Exception, *, first: bool) -> bool:
        if not isinstance(error, k8s.ApiException):
            tell_author(self.team_name, workload, f"The task's pod could not be made: {error.__cause__ or error}")
            return False
        obstacle = pod_diagnosis.why_refused(error)
        if obstacle.non_retryable:
            tell_author(self.team_name, workload, obstacle.cause)
        elif first:
            # The task waits until Airflow revokes it as stuck in the queue.
            tell_of_wait(self.team_name, workload, obstacle.cause)
        return not obstacle.non_retryable

    def on_pod_failed(self, workload: Any | None, pod_name: str) -> None:
        try:
            read = cast(Any, self.kube_client).read_namespaced_pod
            pod = read(pod_name, self._namespace, _request_timeout=REQUEST_TIMEOUT)
        except API_ERRORS:
            tell_author(self.team_name, workload, f"The task's pod {pod_name} was deleted before it had finished.")
        else:
            cause = pod_diagnosis.why_died(pod, memory.SETTING_OF_A_POD) or "The task's pod failed."
            tell_author(self.team_name, workload or workload_of(pod), cause)

    @cached_property
    def _pending(self) -> PendingPods:
        return PendingPods(self.kube_client, self._namespace, self.own_pods_selector)

    def _check_pending_pods(self) -> None:
        for pod in self._pending.slow():
            workload = workload_of(pod)
            if not workload or self.get_workload_key(workload) not in self.running:
                continue
            if _is_unwanted(pod, workload):
                self.revoke_pod(pod, workload)
            elif (obstacle := self._pending.news_of(pod)) and obstacle.non_retryable:
                self.revoke_pod(pod, workload)
                self._fail_with_note(workload, obstacle.cause)
            elif obstacle and obstacle.patience:
                tell_author(
                    self.team_name, workload, f"Waiting a little, in case it passes. {obstacle.cause}", "warning"
                )
            elif obstacle:
                tell_of_wait(self.team_name, workload, obstacle.cause)

    def _fail_with_note(self, workload: Any, cause: str) -> None:
        tell_author(self.team_name, workload, cause)
        self.fail(self.get_workload_key(workload), cause)


def _is_unwanted(pod: k8s.V1Pod, workload: Any) -> bool:
    """Whether the task was cleared or marked while its pod was pending. Airflow would leave the pod until it starts."""
    if not isinstance(workload, ExecuteTask):
        return False
    task = find_try(workload.ti.id)
    # On a busy node a pod can still be pending when its task has ended, and its callbacks and log have not.
    return task.state not in (TaskInstanceState.QUEUED, TaskInstanceState.RUNNING) and task.host != pod.metadata.name


def _labelled(executor_config: Any, workload: Any) -> dict[str, Any]:
    """Passes the task's size and project to the pod hook, as labels."""
    config = deepcopy(executor_config or {})
    pod = config.setdefault("pod_override", k8s.V1Pod())
    if isinstance(pod, k8s.V1Pod):
        project = make_safe_label_value(labels.project_of(getattr(workload, "dag_rel_path", "")))
        known = {labels.PROJECT: project, labels.SIZE: config.get("size")}
        fill(pod, metadata=k8s.V1ObjectMeta())
        pod.metadata.labels = (pod.metadata.labels or {}) | {name: value for name, value in known.items() if value}
    return config
