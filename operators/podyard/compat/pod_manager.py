"""Replaces the sleeps of a stock KubernetesPodOperator with watches, and lets it wait for quota and a node.

The stock pod manager polls its pod every few seconds. This one first watches the pod, so that the stock code's next
poll finds the wait over.

Relies on the operator's `pod_manager` being replaceable, on the methods in which that polls, and on the operator's
`_killed`. The operator has no argument for most of those intervals, and no callback that runs before them.
"""

import asyncio
from collections.abc import Callable
from typing import Any, Protocol

from airflow.providers.cncf.kubernetes.utils.container import container_is_completed
from airflow.providers.cncf.kubernetes.utils.pod_manager import PodManager, PodPhase
from kubernetes.client import CoreV1Api, V1Pod

START_SECONDS = 10
"""After this time the pod's events are worth logging, which the stock loop does."""
END_SECONDS = 2
WORK_SECONDS = 600


class Watcher(Protocol):
    def wait(self, pod: V1Pod, is_over: Callable[[V1Pod], bool], seconds: float) -> bool: ...

    def create(self, pod: V1Pod) -> V1Pod | None: ...

    def must_wait_for_node(self, pod: V1Pod) -> bool: ...

    def read(self, pod: V1Pod, read_from_api: Callable[[V1Pod], V1Pod]) -> V1Pod: ...


class WatchingPodManager(PodManager):
    def __init__(self, client: CoreV1Api, callbacks: list[Any], watcher: Watcher) -> None:
        super().__init__(client, callbacks)
        self._watcher = watcher

    def read_pod(self, pod: V1Pod) -> V1Pod:
        return self._watcher.read(pod, super().read_pod)

    def create_pod(self, pod: V1Pod) -> V1Pod:
        # If the name is taken, the stock code retries for a while and then fails.
        return self._watcher.create(pod) or super().create_pod(pod)

    async def await_pod_start(self, pod: V1Pod, *args: Any, **kwargs: Any) -> None:
        while not self._watcher.wait(pod, lambda state: _phase(state) != PodPhase.PENDING, START_SECONDS):
            if not self._watcher.must_wait_for_node(self.read_pod(pod)):
                break
            # This lets the operator's other coroutine log the pod's events.
            await asyncio.sleep(1)
        await super().await_pod_start(pod, *args, **kwargs)

    def container_is_running(self, pod: V1Pod, container_name: str) -> bool:
        # The operator calls this when a log ends. If the status lagged behind, it would log the last lines again.
        self._watcher.wait(pod, lambda state: container_is_completed(state, container_name), END_SECONDS)
        return super().container_is_running(pod, container_name)

    def await_container_completion(self, pod: V1Pod, container_name: str, polling_time: float = 1) -> None:
        self._watcher.wait(pod, lambda state: container_is_completed(state, container_name), WORK_SECONDS)
        super().await_container_completion(pod, container_name, polling_time)

    def await_pod_completion(self, pod: V1Pod, *args: Any, **kwargs: Any) -> V1Pod:
        def is_over(state: V1Pod) -> bool:
            # A pod with a second container may never end by itself.
            return _phase(state) in PodPhase.terminal_states or bool(state.spec and len(state.spec.containers) > 1)

        self._watcher.wait(pod, is_over, END_SECONDS)
        return super().await_pod_completion(pod, *args, **kwargs)


def install(operator: Any, watcher: Watcher) -> None:
    """Leaves the operator unchanged if it has a pod manager of its own."""
    if type(operator.pod_manager) is PodManager:
        operator.pod_manager = WatchingPodManager(operator.client, operator.callbacks, watcher)


def is_killed(operator: Any) -> bool:
    return bool(operator._killed)


def _phase(pod: V1Pod) -> str | None:
    return pod.status.phase if pod.status else None
