"""Creates and removes one task's pods, so that the task never has two at work."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from kubernetes.client import ApiException, CoreV1Api, V1Pod

from podyard.k8s import orphaned_pods, pod_diagnosis
from podyard.k8s.pod_diagnosis import Obstacle
from podyard.k8s.watches import API_ERRORS, LONGEST_OUTAGE, REQUEST_TIMEOUT, Stream
from podyard.operators.secret_injection import GATE, Handover

if TYPE_CHECKING:
    from airflow.sdk.types import Logger

# KubernetesPodOperator's mark on a pod whose outcome a try has already reported.
CHECKED_LABEL = "already_checked"
# KubernetesPodOperator's own labels are the same in every iteration of a loop.
ITERATION_LABEL = "podyard/iteration"
_TASK_LABELS = ("kubernetes_pod_operator", "dag_id", "task_id", "run_id", "map_index", ITERATION_LABEL)
_REMIND_EVERY = 60


class PodError(Exception):
    """The pod did not do its work."""

    def __init__(self, cause: str, *, non_retryable: bool = False) -> None:
        super().__init__(cause)
        self.non_retryable = non_retryable


class Patience:
    """Waits for obstacles to pass: visibly, and no longer than is worthwhile or allowed."""

    def __init__(self, log: "Logger", limit: float, setting: str) -> None:
        self._log, self._limit, self._setting = log, limit, setting
        self._began = time.monotonic()
        self._doubt = pod_diagnosis.Doubt()
        self._told = ("", 0.0)

    def endure(self, obstacle: Obstacle | None) -> None:
        """Raise once it is time to give up."""
        now = time.monotonic()
        if self._doubt.is_over(obstacle) and obstacle:
            raise PodError(obstacle.cause, non_retryable=obstacle.non_retryable)
        left = self._began + self._limit - now
        if left <= 0:
            cause = obstacle.cause if obstacle else "The pod has not started."
            raise PodError(f"{cause} Gave up after {self._limit:g} s: `{self._setting}` sets how long to wait.")
        if obstacle and (obstacle.cause != self._told[0] or now - self._told[1] > _REMIND_EVERY):
            self._log.warning(
                "%s Waiting for at most %.0f s more.", obstacle.cause, min(left, obstacle.patience or left)
            )
            self._told = (obstacle.cause, now)


class PodLauncher:
    def __init__(self, client: CoreV1Api, namespace: str, log: "Logger", stopped: Callable[[], bool]) -> None:
        self.client, self.namespace, self.log, self.stopped = client, namespace, log, stopped

    def clean_up_earlier_tries(self, request: V1Pod, *, reattach: bool) -> V1Pod | None:
        """Deal with what a killed launcher left: return a pod to go on with, and see the others gone."""
        labels = labels_of(request)
        selector = [f"{name}={labels[name]}" if name in labels else f"!{name}" for name in _TASK_LABELS]
        adopted = None
        for pod in self._call(self.client.list_namespaced_pod, label_selector=",".join(selector)).items:
            if is_finished(pod) and CHECKED_LABEL in labels_of(pod):
                continue
            if reattach and not adopted and _is_healthy(pod) and _work_of(pod) == _work_of(request):
                self.log.info("Reattaching to pod %s of an earlier try.", name_of(pod))
                self.label(pod, orphaned_pods.lease())
                adopted = pod
            else:
                self.log.info("Removing pod %s of an earlier try.", name_of(pod))
                self.delete(pod)
                self._await_removal(pod)
        return adopted

    def create(self, request: V1Pod, patience: Patience) -> V1Pod:
        def attempt() -> V1Pod:
            labels_of(request).update(orphaned_pods.lease())
            return self.client.create_namespaced_pod(self.namespace, request, _request_timeout=REQUEST_TIMEOUT)

        pod: V1Pod = self._insist(attempt, patience) or self._call(self.client.read_namespaced_pod, name_of(request))
        if any(labels_of(pod).get(name) != labels_of(request).get(name) for name in (*_TASK_LABELS, "try_number")):
            raise PodError(f"Another pod is named {name_of(pod)}. Delete it, or leave `random_name_suffix` on.")
        return pod

    def create_secret(self, pod: V1Pod, handover: Handover, patience: Patience) -> None:
        assert pod.metadata and pod.metadata.uid
        secret = handover.secret(name_of(pod), pod.metadata.uid)
        self._insist(
            lambda: self.client.create_namespaced_secret(self.namespace, secret, _request_timeout=REQUEST_TIMEOUT),
            patience,
        )
        if pod.spec and pod.spec.scheduling_gates:
            opened = {"spec": {"schedulingGates": [{"name": GATE, "$patch": "delete"}]}}
            self._call(self.client.patch_namespaced_pod, name_of(pod), body=opened)

    def label(self, pod: V1Pod, labels: dict[str, Any]) -> None:
        self._call(self.client.patch_namespaced_pod, name_of(pod), body={"metadata": {"labels": labels}})

    def delete(self, pod: V1Pod) -> None:
        try:
            self._call(self.client.delete_namespaced_pod, name_of(pod))
        except ApiException as error:
            if error.status != 404:
                raise

    def remove_orphans(self) -> None:
        """Housekeeping for the team, which must not fail this task."""
        try:
            for name in orphaned_pods.remove_orphans(self.client, self.namespace):
                self.log.info("Removed pod %s, which its task had abandoned.", name)
        except API_ERRORS as error:
            self.log.warning("Could not look for abandoned pods: %s", error)

    def check_not_stopped(self) -> None:
        if self.stopped():
            raise PodError("The task was told to stop.")

    def _insist(self, create: Callable[[], Any], patience: Patience) -> Any:
        """Create an object, waiting out a full quota. None if it exists, as after a reply that was lost."""
        pause = 0.1
        while True:
            self.check_not_stopped()
            try:
                return create()
            except ApiException as error:
                if error.status == 409 and '"AlreadyExists"' in (error.body or ""):
                    return None
                obstacle = pod_diagnosis.why_refused(error)
            except API_ERRORS as error:
                obstacle = Obstacle(f"Kubernetes does not answer ({type(error).__name__}).", None)
            patience.endure(obstacle)
            # A task may not watch quotas.
            time.sleep(pause)
            pause = min(pause * 2, 3)

    def _call(self, method: Callable[..., Any], *name: str, **arguments: Any) -> Any:
        deadline = time.monotonic() + LONGEST_OUTAGE
        while True:
            try:
                return method(*name, self.namespace, _request_timeout=REQUEST_TIMEOUT, **arguments)
            except API_ERRORS as error:
                refused = isinstance(error, ApiException) and not pod_diagnosis.is_transient(error)
                if refused or self.stopped() or time.monotonic() > deadline:
                    raise
            time.sleep(1)

    def _await_removal(self, pod: V1Pod) -> None:
        stream = Stream(self.client)
        limit = seconds_to_stop(pod)
        with stream.closed_after(limit):
            if None not in stream.watch(f"namespaces/{self.namespace}/pods", f"metadata.name={name_of(pod)}"):
                raise PodError(
                    f"Pod {name_of(pod)} of an earlier try is still there after {limit} s. Is its node down?"
                )


def name_of(pod: V1Pod) -> str:
    assert pod.metadata and pod.metadata.name
    return str(pod.metadata.name)


def labels_of(pod: V1Pod) -> dict[str, str]:
    labels: dict[str, str] = (pod.metadata and pod.metadata.labels) or {}
    return labels


def is_finished(pod: V1Pod) -> bool:
    """Nothing that the author asked for is running, or will run. The pod's phase says so up to a second later."""
    if not pod.status or pod.status.phase in ("Succeeded", "Failed"):
        return bool(pod.status)
    sidecars = pod_diagnosis.sidecars(pod)
    states = [status.state for status in pod.status.container_statuses or [] if status.name not in sidecars]
    return bool(states) and all(state and state.terminated for state in states)


def seconds_to_stop(pod: V1Pod) -> int:
    return ((pod.spec and pod.spec.termination_grace_period_seconds) or 0) + 30


def _is_healthy(pod: V1Pod) -> bool:
    gated = pod.spec and any(gate.name == GATE for gate in pod.spec.scheduling_gates or [])
    return not (gated or pod_diagnosis.why_died(pod, "") or pod_diagnosis.why_waiting(pod))


def _work_of(pod: V1Pod) -> list[Any]:
    """A cleared task may have been mended since."""
    return [(each.image, each.command or [], each.args or []) for each in (pod.spec.containers if pod.spec else [])][:1]
