"""Spares a stock KubernetesPodOperator its sleeps.

Its pod manager looks at the pod every few seconds. This one first watches, so that the next look finds the wait over.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from airflow.providers.cncf.kubernetes.callbacks import KubernetesPodOperatorCallback
from airflow.providers.cncf.kubernetes.utils.container import container_is_completed
from airflow.providers.cncf.kubernetes.utils.pod_manager import PodManager, PodPhase
from kubernetes.client import CoreV1Api, V1Pod

from podyard.operators import diagnosis
from podyard.operators.launch import name_of
from podyard.operators.streams import API_ERRORS, Stream, model_of

START_SECONDS = 10
"""After these, the pod's events are worth logging, and the stock loop does that."""
END_SECONDS = 2
WORK_SECONDS = 600


class WatchInsteadOfSleeping(KubernetesPodOperatorCallback):
    """A callback, because a policy can give that to a mapped task too."""

    @staticmethod
    def on_pod_manifest_created(*, client: CoreV1Api, operator: Any, **_: Any) -> None:
        # For any callback's sake the operator looks its pod up twice more.
        operator.callbacks = [callback for callback in operator.callbacks if callback is not WatchInsteadOfSleeping]
        if type(operator.pod_manager) is PodManager:
            operator.pod_manager = WatchingPodManager(client, operator.callbacks)


class WatchingPodManager(PodManager):
    _succeeded: V1Pod | None = None

    def read_pod(self, pod: V1Pod) -> V1Pod:
        if self._succeeded and name_of(self._succeeded) == name_of(pod):
            return self._succeeded
        return self._note(super().read_pod(pod))

    async def await_pod_start(self, pod: V1Pod, *args: Any, **kwargs: Any) -> None:
        self._wait(pod, lambda state: _phase(state) != PodPhase.PENDING, START_SECONDS)
        await super().await_pod_start(pod, *args, **kwargs)

    def container_is_running(self, pod: V1Pod, container_name: str) -> bool:
        # Asked when a log ends, which the status may not show yet. The operator would then log the last lines again.
        self._wait(pod, lambda state: container_is_completed(state, container_name), END_SECONDS)
        return super().container_is_running(pod, container_name)

    def await_container_completion(self, pod: V1Pod, container_name: str, polling_time: float = 1) -> None:
        self._wait(pod, lambda state: container_is_completed(state, container_name), WORK_SECONDS)
        super().await_container_completion(pod, container_name, polling_time)

    def await_pod_completion(self, pod: V1Pod, *args: Any, **kwargs: Any) -> V1Pod:
        def is_over(state: V1Pod) -> bool:
            # With a second container, the pod need not end by itself.
            return _phase(state) in PodPhase.terminal_states or bool(state.spec and len(state.spec.containers) > 1)

        self._wait(pod, is_over, END_SECONDS)
        return super().await_pod_completion(pod, *args, **kwargs)

    def _wait(self, pod: V1Pod, is_over: Callable[[V1Pod], bool], seconds: float) -> None:
        """Whatever goes wrong is left for the stock code to find."""
        if self._succeeded or not pod.metadata:
            return
        stream = Stream(self._client)
        with stream.closed_after(seconds), suppress(*API_ERRORS):
            for state in stream.watch(f"namespaces/{pod.metadata.namespace}/pods", f"metadata.name={name_of(pod)}"):
                if state is None or is_over(self._note(model_of(self._client, state, "V1Pod"))):
                    return

    def _note(self, state: V1Pod) -> V1Pod:
        if state.status and _has_succeeded(state):
            # The kubelet says so only at its next look, a second later.
            state.status.phase = PodPhase.SUCCEEDED
            self._succeeded = state
        return state


def _phase(pod: V1Pod) -> str | None:
    return pod.status.phase if pod.status else None


def _has_succeeded(pod: V1Pod) -> bool:
    """Each container has ended well, by itself, and for good."""
    if not (pod.spec and pod.status and pod.status.container_statuses) or _phase(pod) == PodPhase.FAILED:
        return False
    may_restart = pod.spec.restart_policy == "Always" or any(each.restart_policy for each in pod.spec.containers)
    ends = [status.state and status.state.terminated for status in pod.status.container_statuses]
    return all(end and end.exit_code == 0 for end in ends) and not may_restart and not diagnosis.why_disrupted(pod)
