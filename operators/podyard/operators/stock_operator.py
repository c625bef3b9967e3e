"""Makes a stock KubernetesPodOperator watch its pod instead of polling it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from airflow.providers.cncf.kubernetes.callbacks import KubernetesPodOperatorCallback
from kubernetes.client import CoreV1Api, V1Pod

from podyard.compat import pod_manager
from podyard.k8s import pod_diagnosis
from podyard.k8s.watches import API_ERRORS, Stream, model_of
from podyard.operators.pod_launcher import name_of


class WatchInsteadOfSleeping(KubernetesPodOperatorCallback):
    """This is a callback because a policy can add one to a mapped task too."""

    @staticmethod
    def on_pod_manifest_created(*, client: CoreV1Api, operator: Any, **_: Any) -> None:
        # An operator that has any callback reads its pod twice more.
        operator.callbacks = [callback for callback in operator.callbacks if callback is not WatchInsteadOfSleeping]
        pod_manager.install(operator, PodWatcher(client))


class PodWatcher:
    def __init__(self, client: CoreV1Api) -> None:
        self._client = client
        self._succeeded: V1Pod | None = None

    def read(self, pod: V1Pod, read_from_api: Callable[[V1Pod], V1Pod]) -> V1Pod:
        if self._succeeded and name_of(self._succeeded) == name_of(pod):
            return self._succeeded
        return self._note(read_from_api(pod))

    def wait(self, pod: V1Pod, is_over: Callable[[V1Pod], bool], seconds: float) -> None:
        """Ignores errors, which the stock code meets again and handles."""
        if self._succeeded or not pod.metadata:
            return
        stream = Stream(self._client)
        with stream.closed_after(seconds), suppress(*API_ERRORS):
            for state in stream.watch(f"namespaces/{pod.metadata.namespace}/pods", f"metadata.name={name_of(pod)}"):
                if state is None or is_over(self._note(model_of(self._client, state, "V1Pod"))):
                    return

    def _note(self, state: V1Pod) -> V1Pod:
        if state.status and _has_succeeded(state):
            # The kubelet sets this phase only a second later.
            state.status.phase = "Succeeded"
            self._succeeded = state
        return state


def _has_succeeded(pod: V1Pod) -> bool:
    """Whether each container has exited with 0, by itself, and will not restart."""
    if not (pod.spec and pod.status and pod.status.container_statuses) or pod.status.phase == "Failed":
        return False
    may_restart = pod.spec.restart_policy == "Always" or any(each.restart_policy for each in pod.spec.containers)
    ends = [status.state and status.state.terminated for status in pod.status.container_statuses]
    return all(end and end.exit_code == 0 for end in ends) and not may_restart and not pod_diagnosis.why_disrupted(pod)
