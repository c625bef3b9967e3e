"""Why a pod was refused, is not running or died, in words for a DAG's author.

Made from what the API server said, for operator pods and task pods alike.
"""

import json
import re
import signal
import time
from collections.abc import Iterable
from dataclasses import dataclass

from kubernetes.client import ApiException, CoreV1Event, V1ContainerStatus, V1Pod
from kubernetes.utils import parse_quantity

# Long enough for the kubelet's second attempt or an autoscaler's first word, short enough to fail within a minute.
BENEFIT_OF_THE_DOUBT = 40.0

_NO_SUCH_IMAGE = re.compile(r"not found|manifest unknown|denied|unauthorized|403 Forbidden", re.IGNORECASE)
_PASSING_SHORTAGE = re.compile(r"preemption victims|node\.kubernetes\.io/|were unschedulable|unbound immediate")
_NODE_IS_COMING = {"TriggeredScaleUp", "Nominated"}


@dataclass(frozen=True)
class Obstacle:
    """What keeps a pod from running."""

    cause: str
    patience: float | None
    """Seconds that it is worth waiting. None: it should pass, so wait as long as the caller allows."""

    @property
    def non_retryable(self) -> bool:
        """Neither waiting nor another try will help."""
        return self.patience == 0


class Doubt:
    """Times the obstacles of one pod that are worth only so much waiting."""

    _since: float | None = None

    def is_over(self, obstacle: Obstacle | None) -> bool:
        if obstacle is None or obstacle.patience is None:
            self._since = None
            return False
        self._since = self._since or time.monotonic()
        return time.monotonic() - self._since >= obstacle.patience


def is_transient(error: ApiException) -> bool:
    """The request may well succeed if it is sent again. 401 is a token that expired on the way."""
    return not error.status or error.status in (401, 408, 429) or error.status >= 500


def why_refused(error: ApiException) -> Obstacle:
    """Explain the API server's refusal to create a pod, or its Secret."""
    try:
        message = json.loads(error.body or "")["message"]
    except (ValueError, KeyError):
        message = f"{error.status} {error.reason}"
    if quota := re.search(r"exceeded quota: .*requested: (\S+), used: \S+, limited: (\S+)", message):
        requested, limited = (dict(pair.split("=") for pair in amounts.split(",")) for amounts in quota.groups())
        if any(parse_quantity(amount) > parse_quantity(limited[name]) for name, amount in requested.items()):
            return Obstacle(f"The pod asks for more than the team's whole quota: {message}", 0)
        return Obstacle(f"The team's quota is full: {message}", None)
    # Pods that are created together collide on the quota's counter, and a new quota has not been counted yet.
    if is_transient(error) or "on resourcequotas" in message or "status unknown for quota" in message:
        return Obstacle(f"Kubernetes cannot take the pod just now: {message}", None)
    return Obstacle(f"Kubernetes refused the pod: {message}", 0)


def why_waiting(pod: V1Pod, events: Iterable[CoreV1Event] = ()) -> Obstacle | None:
    """Explain why a pod has not started. None if nothing is known to be wrong."""
    events = list(events)
    for condition in (pod.status and pod.status.conditions) or []:
        if condition.type == "PodScheduled" and condition.reason == "Unschedulable":
            return _unschedulable(condition.message or "", events)
    statuses = container_statuses(pod)
    for status in statuses:
        if obstacle := _stuck(status):
            return obstacle
    if any(status.state and not status.state.waiting for status in statuses):
        return None
    # A volume that cannot be mounted shows in events alone, and any later event means that it has been.
    latest = events[-1] if events else None
    if latest and latest.reason == "FailedMount" and "not found" in (latest.message or ""):
        return Obstacle(f"A volume cannot be mounted: {latest.message}", BENEFIT_OF_THE_DOUBT)
    if latest and latest.type == "Warning" and latest.reason != "FailedScheduling":
        return Obstacle(f"The node cannot start the pod: {latest.message}", None)
    return None


def why_died(pod: V1Pod, memory_setting: str) -> str | None:
    """Explain a pod's failure, or None if nothing in it failed. `memory_setting` is what raises its memory limit."""
    ends = [(status.name, status.state.terminated) for status in container_statuses(pod) if status.state]
    failed = [
        (name, ended)
        for name, ended in ends
        if ended and (ended.exit_code or ended.reason == "OOMKilled") and name not in sidecars(pod)
    ]
    for name, ended in failed:
        if ended.reason == "OOMKilled":
            return f"Container {name} ran out of memory and was killed. {_memory_advice(pod, name, memory_setting)}"
    if disruption := why_disrupted(pod):
        return disruption
    for name, ended in failed:
        if ended.reason in ("StartError", "ContainerCannotRun"):
            return f"Container {name} could not start its command: {ended.message}"
        if ended.exit_code == 128 + signal.SIGKILL:
            # The runtime does not always learn that it was the kernel's doing.
            advice = _memory_advice(pod, name, memory_setting)
            return f"Container {name} was killed by SIGKILL (exit code 137), most often for lack of memory. {advice}"
        return f"Container {name} failed with exit code {ended.exit_code}. {ended.message or ''}".strip()
    return "The pod failed, and Kubernetes gives no reason." if pod.status and pod.status.phase == "Failed" else None


def why_disrupted(pod: V1Pod) -> str | None:
    """Explain who stopped a pod from outside. Its work is then unfinished, whatever its exit code."""
    if pod.status and pod.status.phase == "Failed" and pod.status.reason:
        return f"Kubernetes stopped the pod ({pod.status.reason}): {pod.status.message}"
    for condition in (pod.status and pod.status.conditions) or []:
        if condition.type == "DisruptionTarget" and condition.status == "True":
            return f"Kubernetes stopped the pod ({condition.reason}): {condition.message}"
    if pod.metadata and pod.metadata.deletion_timestamp:
        return "The pod was deleted before it had finished."
    return None


def time_of(event: CoreV1Event) -> str:
    """To sort by: a listing comes in the order of names, and an event that recurs keeps its first name."""
    return str(event.last_timestamp or event.event_time)


def container_statuses(pod: V1Pod) -> list[V1ContainerStatus]:
    if not pod.status:
        return []
    return [*(pod.status.init_container_statuses or []), *(pod.status.container_statuses or [])]


def sidecars(pod: V1Pod) -> set[str]:
    """The containers that run for as long as the pod does, and whose end says nothing of its work."""
    initial = (pod.spec and pod.spec.init_containers) or []
    return {"istio-proxy", *(container.name for container in initial if container.restart_policy == "Always")}


def _unschedulable(message: str, events: list[CoreV1Event]) -> Obstacle:
    # The scheduler calls preemption "not helpful" on a node that would not take the pod even if it were empty.
    fits_nowhere = "not helpful" in message or "not found" in message
    node_is_coming = any(event.reason in _NODE_IS_COMING for event in events)
    if fits_nowhere and not _PASSING_SHORTAGE.search(message) and not node_is_coming:
        return Obstacle(f"No node of the cluster can run the pod: {message}", BENEFIT_OF_THE_DOUBT)
    return Obstacle(f"The cluster has no room for the pod: {message}", None)


def _stuck(status: V1ContainerStatus) -> Obstacle | None:
    waiting = status.state and status.state.waiting
    if not waiting or waiting.reason in (None, "ContainerCreating", "PodInitializing"):
        return None
    message = waiting.message or waiting.reason or ""
    if "Image" in (waiting.reason or ""):
        cause = f"The image {status.image} cannot be pulled: {message}"
        if waiting.reason in ("InvalidImageName", "ErrImageNeverPull") or _NO_SUCH_IMAGE.search(message):
            return Obstacle(f"{cause}. Check its name, its tag and the chart's `images.pullSecrets`.", 0)
        return Obstacle(cause, None if "QPS exceeded" in message else BENEFIT_OF_THE_DOUBT)
    if "runAsNonRoot" in message:
        advice = 'Give the image a numeric USER, or set `security_context={"runAsUser": 1000}`.'
        return Obstacle(f"Container {status.name} may not run as root: {message}. {advice}", 0)
    return Obstacle(f"Container {status.name} cannot be created: {message}", BENEFIT_OF_THE_DOUBT)


def _memory_advice(pod: V1Pod, name: str, setting: str) -> str:
    containers = [*(pod.spec.init_containers or []), *pod.spec.containers] if pod.spec else []
    resources = next((container.resources for container in containers if container.name == name), None)
    if limit := ((resources and resources.limits) or {}).get("memory"):
        return f"Its memory limit is {limit}: raise it with {setting}."
    return f"It has no memory limit, so it had what the node could spare: reserve more with {setting}."
