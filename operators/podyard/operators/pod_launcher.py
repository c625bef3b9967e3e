"""Creates and removes one task's pods, so that the task never has two at work."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from kubernetes.client import ApiException, CoreV1Api, V1Pod
from tenacity import (
    Retrying,
    retry_if_exception,
    retry_if_exception_type,
    stop_after_delay,
    wait_exponential,
    wait_fixed,
)

from podyard.k8s import orphaned_pods, pod_diagnosis
from podyard.k8s.api_calls import API_ERRORS, LONGEST_OUTAGE, REQUEST_TIMEOUT, is_retryable, why_refused
from podyard.k8s.wait_deadline import PodError, WaitDeadline
from podyard.k8s.watches import Stream
from podyard.operators.secret_injection import GATE, Handover

if TYPE_CHECKING:
    from airflow.sdk.types import Logger

SCHEDULE_TIMEOUT = 3600
"""Seconds to wait for quota, a scheduling gate and a node, unless the task sets `schedule_timeout_seconds`."""
# KubernetesPodOperator's mark on a pod whose outcome a try has already reported.
CHECKED_LABEL = "already_checked"
# KubernetesPodOperator's own labels are the same in every iteration of a loop.
ITERATION_LABEL = "podyard/iteration"
_TASK_LABELS = ("kubernetes_pod_operator", "dag_id", "task_id", "run_id", "map_index", ITERATION_LABEL)


class PodLauncher:
    def __init__(self, client: CoreV1Api, namespace: str, log: "Logger", stopped: Callable[[], bool]) -> None:
        self.client, self.namespace, self.log, self.stopped = client, namespace, log, stopped

    def clean_up_earlier_tries(self, request: V1Pod, *, reattach: bool) -> V1Pod | None:
        """Returns the pod of an earlier try to reattach to, if any, and waits until the others are removed."""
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

    def create(self, request: V1Pod, deadline: WaitDeadline) -> V1Pod:
        def attempt() -> V1Pod:
            labels_of(request).update(orphaned_pods.lease())
            return self.client.create_namespaced_pod(self.namespace, request, _request_timeout=REQUEST_TIMEOUT)

        pod: V1Pod = self.retry_creation(attempt, deadline) or self._call(
            self.client.read_namespaced_pod, name_of(request)
        )
        if any(labels_of(pod).get(name) != labels_of(request).get(name) for name in (*_TASK_LABELS, "try_number")):
            raise PodError(f"Another pod is named {name_of(pod)}. Delete it, or leave `random_name_suffix` on.")
        return pod

    def create_secret(self, pod: V1Pod, handover: Handover, deadline: WaitDeadline) -> V1Pod:
        """Creates the pod's Secret, and returns the pod without the scheduling gate that waited for it."""
        secret = handover.secret(name_of(pod), pod.metadata.uid)

        def attempt() -> None:
            try:
                self.client.create_namespaced_secret(self.namespace, secret, _request_timeout=REQUEST_TIMEOUT)
            except ApiException:
                # The wait for a quota of Secrets may outlast the pod's lease.
                self.label(pod, orphaned_pods.lease())
                raise

        self.retry_creation(attempt, deadline)
        if not pod.spec.scheduling_gates:
            return pod
        opened = {"spec": {"schedulingGates": [{"name": GATE, "$patch": "delete"}]}}
        return self._call(self.client.patch_namespaced_pod, name_of(pod), body=opened)

    def label(self, pod: V1Pod, labels: dict[str, Any]) -> None:
        self._call(self.client.patch_namespaced_pod, name_of(pod), body={"metadata": {"labels": labels}})

    def delete(self, pod: V1Pod) -> None:
        try:
            self._call(self.client.delete_namespaced_pod, name_of(pod))
        except ApiException as error:
            if error.status != 404:
                raise

    def remove_orphans(self) -> None:
        """Removes the team's abandoned pods. A failure of that does not fail this task."""
        try:
            for name in orphaned_pods.remove_orphans(self.client, self.namespace):
                self.log.info("Removed pod %s, which its task had abandoned.", name)
        except API_ERRORS as error:
            self.log.warning("Could not look for abandoned pods: %s", error)

    def check_not_stopped(self) -> None:
        if self.stopped():
            raise PodError("The task was told to stop.")

    def retry_creation(self, create: Callable[[], Any], deadline: WaitDeadline) -> Any:
        """Retries while the quota is full. Returns None if the object exists, as it does after a lost reply."""

        def attempt() -> Any:
            self.check_not_stopped()
            try:
                return create()
            except API_ERRORS as error:
                if isinstance(error, ApiException) and error.status == 409 and '"AlreadyExists"' in (error.body or ""):
                    return None
                deadline.check(why_refused(error))
                raise

        # This polls, because a task has no right to watch quotas.
        return Retrying(retry=retry_if_exception_type(API_ERRORS), wait=wait_exponential(0.1, max=3))(attempt)

    def _call(self, method: Callable[..., Any], *name: str, **arguments: Any) -> Any:
        retrying = Retrying(
            retry=retry_if_exception(lambda error: is_retryable(error) and not self.stopped()),
            stop=stop_after_delay(LONGEST_OUTAGE),
            wait=wait_fixed(1),
            reraise=True,
        )
        return retrying(method, *name, self.namespace, _request_timeout=REQUEST_TIMEOUT, **arguments)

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
    return not (pod_diagnosis.why_died(pod, "") or pod_diagnosis.why_waiting(pod))


def _work_of(pod: V1Pod) -> list[Any]:
    """A cleared task may have been mended since."""
    return [(each.image, each.command or [], each.args or []) for each in (pod.spec.containers if pod.spec else [])][:1]
