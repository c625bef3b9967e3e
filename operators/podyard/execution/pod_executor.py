import time
from copy import deepcopy
from typing import Any

from airflow.providers.cncf.kubernetes.executors.kubernetes_executor import KubernetesExecutor
from airflow.providers.cncf.kubernetes.pod_generator import make_safe_label_value
from kubernetes import client as k8s

from podyard.execution.notes import tell_author
from podyard.operators.orphans import remove_orphans
from podyard.operators.streams import API_ERRORS
from podyard.policies import labels
from podyard.policies.hardening import fill
from podyard.policies.overrides import OverrideRefused, check_executor_config

SWEEP_SECONDS = 60


class PodExecutor(KubernetesExecutor):
    """KubernetesExecutor for one team. It sees the author's `pod_override` apart from the pod; the hook cannot."""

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
