"""Spares a stock KubernetesPodOperator its sleeps, through its own callbacks.

It looks at its pod every 5 s until that starts, and every 2 s until it has ended. These callbacks run just before, and
watch, so that its first look finds the wait over.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from airflow.providers.cncf.kubernetes.callbacks import KubernetesPodOperatorCallback
from kubernetes.client import CoreV1Api, V1Pod

from podyard.operators.streams import API_ERRORS, Stream

START_SECONDS = 10
END_SECONDS = 2


class WatchInsteadOfSleeping(KubernetesPodOperatorCallback):
    @staticmethod
    def on_pod_creation(*, pod: V1Pod, client: CoreV1Api, **_: Any) -> None:
        _wait(client, pod, lambda phase: phase != "Pending", START_SECONDS)

    @staticmethod
    def on_pod_completion(*, pod: V1Pod, client: CoreV1Api, **_: Any) -> None:
        # With a sidecar, the pod does not end by itself.
        if pod and len(pod.spec.containers) == 1:
            _wait(client, pod, lambda phase: phase in ("Succeeded", "Failed"), END_SECONDS)


def _wait(client: CoreV1Api, pod: V1Pod | None, is_over: Callable[[str], bool], seconds: float) -> None:
    """Whatever goes wrong is left for the operator to find."""
    if not pod or is_over(pod.status.phase):
        return
    stream = Stream(client)
    with stream.closed_after(seconds), suppress(*API_ERRORS):
        for state in stream.watch(f"namespaces/{pod.metadata.namespace}/pods", f"metadata.name={pod.metadata.name}"):
            if state is None or is_over(state["status"]["phase"]):
                return
