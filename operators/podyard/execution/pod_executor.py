"""The executor that gives each task of one team a pod.

All teams share the scheduler's loop, so no method here may raise because of one team's pods, or take longer the more
pods that team makes. Work of that kind runs in the team's own threads.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from datetime import timedelta
from functools import cached_property
from itertools import islice
from queue import SimpleQueue
from threading import Event, Thread
from typing import Any, cast

from kubernetes import client as k8s

from podyard import settings
from podyard.compat import pod_labels
from podyard.compat.kubernetes_executor import EXECUTOR_LABELS, HookedKubernetesExecutor, workload_of
from podyard.execution import memory, queue_wait
from podyard.execution.log_messages import write_task_log, write_wait_warning
from podyard.execution.pending_pods import PendingPods
from podyard.k8s import api_calls, orphaned_pods, pod_diagnosis
from podyard.k8s.api_calls import API_ERRORS, REQUEST_TIMEOUT
from podyard.policies import labels
from podyard.policies.hardening import set_defaults
from podyard.policies.overrides import OverrideRefused, check_executor_config

SWEEP_SECONDS = 60
CHECK_SECONDS = 4
EXTRA_PODS_IN_A_LISTING = 200
"""The scheduler's loop reads at most this many pods more than the team has slots."""

pod_labels.install()


class PodExecutor(HookedKubernetesExecutor):
    """KubernetesExecutor for one team.

    It checks the author's `pod_override` before it is merged into the pod, which the pod hook cannot do. It also writes
    into the task's log why a pod was refused, does not start, or failed.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.jwt_generator = cast(Any, queue_wait.LongLivedTokens(self.jwt_generator))
        self._namespace = str(self.kube_config.executor_namespace)
        self._resume_at = 0.0
        self._without_pod: set[Any] = set()
        self._to_remove: SimpleQueue[tuple[k8s.V1Pod, Any, str | None]] = SimpleQueue()
        self._threads: list[Thread] = []
        self._ended = Event()

    def heartbeat(self) -> None:
        # Airflow counts each task that `try_adopt_task_instances` kept as running, but no pod will free these slots.
        self.running -= self._without_pod
        self._without_pod.clear()
        super().heartbeat()

    def sync(self) -> None:
        if time.monotonic() < self._resume_at:
            return
        # These do not start in `start`, because the other teams' executors fork after that.
        self._threads = self._threads or [
            self._run_periodically(self._check_pending_pods, CHECK_SECONDS),
            self._run_periodically(self._remove_leftover_pods, SWEEP_SECONDS),
        ]
        try:
            while not self._to_remove.empty():
                self._remove(*self._to_remove.get())
            super().sync()
        except Exception as error:
            self._log_error(error)
            self._resume_at = time.monotonic() + CHECK_SECONDS

    def end(self) -> None:
        self._ended.set()
        super().end()

    def try_adopt_task_instances(self, tis: Sequence[Any]) -> Sequence[Any]:
        to_reset = []
        try:
            to_reset = queue_wait.schedule_again(super().try_adopt_task_instances(tis))
        except (*API_ERRORS, ValueError) as error:
            # The pods may be running, so no task is reset. Airflow's own timeouts catch those that are not.
            self._log_error(error)
        self._without_pod |= set(map(self.get_task_key, tis)) - self.running
        return to_reset

    def execute_async(self, key: Any, command: Any, queue: str | None = None, executor_config: Any = None) -> None:
        (workload,) = command
        try:
            check_executor_config(executor_config)
            super().execute_async(key, command, queue, _with_labels(executor_config, workload))
        except Exception as error:
            cause = str(error) if isinstance(error, OverrideRefused) else f"The executor_config is not valid: {error}"
            write_task_log(self.team_name, workload, cause)
            self.fail(key, cause)

    def list_pods(self, **selectors: str) -> Iterable[k8s.V1Pod]:
        pods = api_calls.list_pods(self.kube_client, self._namespace, **selectors)
        return islice(pods, self.parallelism + EXTRA_PODS_IN_A_LISTING)

    def on_pod_not_created(self, workload: Any, error: Exception, *, first: bool) -> bool:
        if not isinstance(error, API_ERRORS):
            write_task_log(self.team_name, workload, f"The task's pod could not be made: {error.__cause__ or error}")
            return False
        problem = api_calls.why_refused(error)
        if problem.non_retryable:
            write_task_log(self.team_name, workload, problem.cause)
        elif first:
            # The task waits until Airflow revokes it as stuck in the queue.
            write_wait_warning(self.team_name, workload, problem.cause)
        return not problem.non_retryable

    def on_pod_failed(self, workload: Any | None, pod_name: str) -> None:
        try:
            read = cast(Any, self.kube_client).read_namespaced_pod
            pod = read(pod_name, self._namespace, _request_timeout=REQUEST_TIMEOUT)
        except API_ERRORS:
            write_task_log(self.team_name, workload, f"The task's pod {pod_name} was deleted before it had finished.")
        else:
            cause = pod_diagnosis.why_died(pod, memory.SETTING_OF_A_POD) or "The task's pod failed."
            write_task_log(self.team_name, workload or workload_of(pod), cause)

    @cached_property
    def _pending(self) -> PendingPods:
        return PendingPods(self.kube_client, self.team_name, self._namespace, self.own_pods_selector)

    def _check_pending_pods(self) -> None:
        for removal in self._pending.to_remove(self._is_awaited) if self.running else ():
            self._to_remove.put(removal)

    def _is_awaited(self, workload: Any) -> bool:
        return self.get_workload_key(workload) in self.running

    def _remove(self, pod: k8s.V1Pod, workload: Any, cause: str | None) -> None:
        if self._is_awaited(workload):
            self.revoke_pod(pod, workload)
            if cause:
                self.fail(self.get_workload_key(workload), cause)

    def _remove_leftover_pods(self) -> None:
        orphaned_pods.remove_orphans(self.kube_client, self._namespace)
        age = timedelta(hours=settings.current().upkeep.pod_hours)
        orphaned_pods.remove_finished(self.kube_client, self._namespace, age)

    def _run_periodically(self, job: Callable[[], None], seconds: float) -> Thread:
        def repeat() -> None:
            while not self._ended.wait(seconds):
                try:
                    job()
                except Exception as error:
                    self._log_error(error)

        thread = Thread(target=repeat, daemon=True)
        thread.start()
        return thread

    def _log_error(self, error: Exception) -> None:
        unexpected = not isinstance(error, API_ERRORS)
        self.log.warning("Could not check the pods in %s: %s", self._namespace, error, exc_info=unexpected)


def _with_labels(executor_config: Any, workload: Any) -> dict[str, Any]:
    """Adds the task's size and project as labels for the pod hook, and drops overrides of the executor's labels."""
    config = deepcopy(executor_config or {})
    pod = config["pod_override"] = config.get("pod_override") or k8s.V1Pod()
    if not isinstance(pod, k8s.V1Pod):
        raise TypeError(f"pod_override must be a V1Pod, not a {type(pod).__name__}")
    project = pod_labels.label_value(labels.project_of(getattr(workload, "dag_rel_path", "")))
    known = {labels.PROJECT: project, labels.SIZE: config.get("size")}
    set_defaults(pod, metadata=k8s.V1ObjectMeta())
    own = {name: value for name, value in (pod.metadata.labels or {}).items() if name not in EXECUTOR_LABELS}
    pod.metadata.labels = own | {name: value for name, value in known.items() if value}
    return config
