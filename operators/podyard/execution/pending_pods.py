"""Checks task pods that stay pending. The stock executor logs no cause, and waits even for one that cannot start."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from airflow.executors.workloads import ExecuteTask
from airflow.utils.state import TaskInstanceState
from kubernetes.client import CoreV1Api, CoreV1Event, V1Pod

from podyard.compat.kubernetes_executor import workload_of
from podyard.compat.try_state import find_try
from podyard.execution import queue_wait
from podyard.execution.log_messages import write_task_log
from podyard.k8s import autoscaler, pod_diagnosis
from podyard.k8s.api_calls import list_events, list_pods
from podyard.k8s.wait_deadline import PodError, WaitDeadline

SLOW_START = timedelta(seconds=3)
EVENTS_EVERY_SECONDS = 20


@dataclass
class _PodWait:
    deadline: WaitDeadline
    events: list[CoreV1Event]
    events_due: float


class PendingPods:
    def __init__(self, client: CoreV1Api, team: str | None, namespace: str, selector: str) -> None:
        self._client, self._team, self._namespace, self._selector = client, team, namespace, selector
        self._waits: dict[str, _PodWait] = {}

    def to_remove(self, is_awaited: Callable[[Any], bool]) -> Iterator[tuple[V1Pod, Any, str | None]]:
        """Yields each pod to delete, its workload, and the cause if the workload must fail."""
        pending = list_pods(
            self._client, self._namespace, label_selector=self._selector, field_selector="status.phase=Pending"
        )
        seen = set()
        for pod in filter(_is_slow, pending):
            if not (workload := workload_of(pod)) or not is_awaited(workload):
                continue
            seen.add(pod.metadata.uid)
            if _is_unwanted(pod, workload):
                yield pod, workload, None
            elif cause := self._failure_cause(pod, workload):
                write_task_log(self._team, workload, cause)
                yield pod, workload, cause
        self._waits = {uid: wait for uid, wait in self._waits.items() if uid in seen}

    def _failure_cause(self, pod: V1Pod, workload: Any) -> str | None:
        uid, now = pod.metadata.uid, time.monotonic()
        if not (wait := self._waits.get(uid)):
            warn = partial(write_task_log, self._team, workload, level="warning")
            deadline = WaitDeadline(warn, queue_wait.max_seconds(), queue_wait.SETTING, remind_every=math.inf)
            wait = self._waits[uid] = _PodWait(deadline, [], now + EVENTS_EVERY_SECONDS / 2)
        if now > wait.events_due and pod.spec.node_name:
            wait.events = list_events(self._client, self._namespace, f"involvedObject.uid={uid}")
            wait.events_due = now + EVENTS_EVERY_SECONDS
        try:
            problem = pod_diagnosis.why_waiting(pod, wait.events)
            wait.deadline.check(problem, partial(autoscaler.may_get_node, self._client, pod))
        except PodError as error:
            return str(error)
        return None


def _is_slow(pod: V1Pod) -> bool:
    return pod.metadata.creation_timestamp < datetime.now(UTC) - SLOW_START and not pod.metadata.deletion_timestamp


def _is_unwanted(pod: V1Pod, workload: Any) -> bool:
    """Whether the task was cleared or marked while its pod was pending. Airflow would leave the pod until it starts."""
    if not isinstance(workload, ExecuteTask):
        return False
    task = find_try(workload.ti.id)
    # On a busy node a pod can still be pending after its task has ended, while it runs callbacks or sends its log.
    return task.state not in (TaskInstanceState.QUEUED, TaskInstanceState.RUNNING) and task.host != pod.metadata.name
