"""Task pods that do not start. The stock executor says nothing of them, and waits as long for the hopeless ones."""

import time
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from kubernetes.client import CoreV1Api, V1Pod

from podyard.k8s import pod_diagnosis
from podyard.k8s.pod_diagnosis import Obstacle
from podyard.k8s.watches import REQUEST_TIMEOUT

SLOW_START = timedelta(seconds=3)
# Each look at a pod's events is a request, made in the scheduler's loop.
EVENTS_EVERY_SECONDS = 20


@dataclass
class _Case:
    told: set[str] = field(default_factory=set)
    doubt: pod_diagnosis.Doubt = field(default_factory=pod_diagnosis.Doubt)
    events: list[object] = field(default_factory=list)
    events_due: float = field(default_factory=lambda: time.monotonic() + EVENTS_EVERY_SECONDS / 2)


class PendingPods:
    def __init__(self, client: CoreV1Api, namespace: str, selector: str) -> None:
        self._client, self._namespace, self._selector = client, namespace, selector
        self._cases: dict[str, _Case] = {}

    def slow(self) -> list[V1Pod]:
        pods = self._client.list_namespaced_pod(
            self._namespace,
            label_selector=self._selector,
            field_selector="status.phase=Pending",
            _request_timeout=REQUEST_TIMEOUT,
        ).items
        long_ago = datetime.now(UTC) - SLOW_START
        slow = [
            pod for pod in pods if pod.metadata.creation_timestamp < long_ago and not pod.metadata.deletion_timestamp
        ]
        self._cases = {pod.metadata.uid: self._cases.get(pod.metadata.uid) or _Case() for pod in slow}
        return slow

    def news_of(self, pod: V1Pod) -> Obstacle | None:
        """What has not been told yet. An obstacle that has outlasted its patience comes back as hopeless."""
        case, now = self._cases[pod.metadata.uid], time.monotonic()
        if now > case.events_due:
            case.events, case.events_due = self._events_of(pod), now + EVENTS_EVERY_SECONDS
        obstacle = pod_diagnosis.why_waiting(pod, case.events)
        if case.doubt.is_over(obstacle) and obstacle:
            return Obstacle(obstacle.cause, 0)
        if obstacle is None or obstacle.cause in case.told:
            return None
        case.told.add(obstacle.cause)
        return obstacle

    def _events_of(self, pod: V1Pod) -> list[object]:
        events = self._client.list_namespaced_event(
            self._namespace, field_selector=f"involvedObject.uid={pod.metadata.uid}", _request_timeout=REQUEST_TIMEOUT
        ).items
        return sorted(events, key=pod_diagnosis.time_of)
