import time
from copy import deepcopy
from datetime import datetime, timedelta
from typing import Any, cast

from airflow.providers.cncf.kubernetes.executors.kubernetes_executor import KubernetesExecutor
from airflow.providers.cncf.kubernetes.pod_generator import make_safe_label_value
from airflow.utils.state import TaskInstanceState
from kubernetes import client as k8s

from podyard.execution.notes import tell_author
from podyard.operators import diagnosis
from podyard.operators.orphans import remove_orphans
from podyard.operators.streams import API_ERRORS
from podyard.policies import labels
from podyard.policies.hardening import fill
from podyard.policies.overrides import OverrideRefused, check_executor_config

SWEEP_SECONDS = 60
REFUSAL_PAUSE = timedelta(seconds=2)
MEMORY_SETTING = 'a larger size, such as executor_config={"size": "large"}'


class PodExecutor(KubernetesExecutor):
    """KubernetesExecutor for one team.

    It sees the author's `pod_override` apart from the pod, which the hook cannot, and it writes into the task's log
    what the stock one tells only the scheduler's.
    """

    _swept_at = 0.0

    def sync(self) -> None:
        super().sync()
        if time.monotonic() > self._swept_at + SWEEP_SECONDS:
            self._swept_at = time.monotonic()
            try:
                remove_orphans(self.kube_client, self.kube_config.executor_namespace)
            except API_ERRORS as error:
                self.log.warning("Could not look for orphaned operator pods: %s", error)

    def execute_async(self, key: Any, command: Any, queue: str | None = None, executor_config: Any = None) -> None:
        (workload,) = command
        try:
            check_executor_config(executor_config)
        except OverrideRefused as refusal:
            tell_author(self.team_name, workload, str(refusal))
            self.fail(key, refusal)
        else:
            super().execute_async(key, command, queue, _labelled(executor_config, workload))

    def _handle_pod_publish_error(self, task: Any, e: Exception) -> bool:
        (workload,) = task.command
        if not isinstance(e, k8s.ApiException):
            tell_author(self.team_name, workload, f"The task's pod could not be made: {e.__cause__ or e}")
            return super()._handle_pod_publish_error(task, e)
        obstacle = diagnosis.why_refused(e)
        if obstacle.hopeless:
            tell_author(self.team_name, workload, obstacle.cause)
            self.fail(task.key, obstacle.cause)
            return False
        # The stock executor would fail the task. It waits instead, until Airflow revokes it as stuck in the queue.
        if not self.task_publish_retries[task.key]:
            tell_author(self.team_name, workload, f"Waiting. {obstacle.cause}", "warning")
        self.task_publish_retries[task.key] += 1
        cast(Any, self.task_queue).put(task)
        self.create_pods_after = datetime.now() + REFUSAL_PAUSE
        return True

    def _change_state(self, results: Any, **options: Any) -> None:
        attempt = self.pod_launch_attempts.get(results.key)
        if attempt and results.state == TaskInstanceState.FAILED:
            # Before the pod is deleted, and its reasons with it.
            tell_author(self.team_name, attempt.job.command[0], self._why_failed(results))
        super()._change_state(results, **options)

    def _why_failed(self, results: Any) -> str:
        try:
            pod = cast(Any, self.kube_client).read_namespaced_pod(results.pod_name, results.namespace)
        except API_ERRORS:
            return f"The task's pod {results.pod_name} was deleted before it had finished."
        obstacle = diagnosis.why_waiting(pod)
        return obstacle.cause if obstacle else diagnosis.why_died(pod, MEMORY_SETTING) or "The task's pod failed."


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
