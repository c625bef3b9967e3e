from typing import Any

import httpx
from airflow.providers.cncf.kubernetes.executors.kubernetes_executor import KubernetesExecutor

from podyard.hub.log_shipper import add_note
from podyard.policies.overrides import OverrideRefused, check_executor_config


class PodExecutor(KubernetesExecutor):
    """KubernetesExecutor for one team. It sees the author's `pod_override` apart from the pod; the hook cannot."""

    def execute_async(self, key: Any, command: Any, queue: str | None = None, executor_config: Any = None) -> None:
        try:
            check_executor_config(executor_config)
        except OverrideRefused as refusal:
            self._tell_author(command[0], str(refusal))
            self.fail(key, refusal)
        else:
            super().execute_async(key, command, queue, executor_config)

    def _tell_author(self, workload: Any, text: str) -> None:
        try:
            add_note(str(self.team_name), workload.log_path, text)
        except httpx.HTTPError:
            self.log.exception("Could not add to the log of %s: %s", workload.key, text)
