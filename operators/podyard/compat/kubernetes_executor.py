"""Extends KubernetesExecutor with hooks for refused or failed pods, and keeps altered pods from crashing it.

Relies on its private methods `_handle_pod_publish_error`, `_change_state` and `_list_pods`, on its queues and its
records of attempts, and on the two helper classes that it looks up as it starts. Also relies on the scheduler leaving a
task queued if `revoke_task` raises NotImplementedError. The stock executor has no hook for these events, and reports
them only in the scheduler's log, which a DAG's author cannot read.
"""

import json
import time
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from functools import cached_property
from queue import SimpleQueue
from threading import Thread
from typing import Any, cast
from uuid import UUID

from airflow.executors import workloads
from airflow.executors.workloads.types import TaskInstanceUuid
from airflow.models.taskinstance import TaskInstance
from airflow.providers.cncf.kubernetes.exceptions import PodReconciliationError
from airflow.providers.cncf.kubernetes.executors import kubernetes_executor_types as names
from airflow.providers.cncf.kubernetes.executors import kubernetes_executor_utils as stock
from airflow.providers.cncf.kubernetes.executors.kubernetes_executor import KubernetesExecutor
from airflow.utils.state import TaskInstanceState
from cachetools import LRUCache
from kubernetes.client import ApiException, V1Pod
from pydantic import TypeAdapter
from urllib3.exceptions import HTTPError

from podyard.compat.try_state import find_try

RETRY_SECONDS = 2
EXECUTOR_LABELS = {
    *("dag_id", "task_id", "run_id", "map_index", "try_number", "airflow-worker", "kubernetes_executor"),
    *(names.POD_EXECUTOR_DONE_KEY, names.POD_REVOKED_KEY),
}
"""The executor finds a task's pod by these labels."""

_WORKLOAD: TypeAdapter[Any] = TypeAdapter(workloads.All)


class HookedKubernetesExecutor(KubernetesExecutor):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)  # type: ignore[no-untyped-call]
        self._ended_pods: LRUCache[str, bool] = LRUCache(10_000)
        self._results_to_retry: list[Any] = []

    def on_pod_not_created(self, workload: Any, error: Exception, *, first: bool) -> bool:
        """Returns whether to try again. `first` is false from the second failure of one workload on."""
        raise NotImplementedError

    def on_pod_failed(self, workload: Any | None, pod_name: str) -> None:
        """Runs before the pod is deleted. There is no workload for a pod that was adopted from another scheduler."""
        raise NotImplementedError

    def list_pods(self, **selectors: str) -> Iterable[V1Pod]:
        raise NotImplementedError

    @property
    def own_pods_selector(self) -> str:
        return f"airflow-worker={self.job_id}"

    def start(self) -> None:
        vars(stock).update(AirflowKubernetesScheduler=_Scheduler, KubernetesJobWatcher=_Watcher)
        super().start()

    def sync(self) -> None:
        while self._results_to_retry:
            cast(Any, self.result_queue).put(self._results_to_retry.pop(0))
        super().sync()

    def revoke_pod(self, pod: V1Pod, workload: Any) -> None:
        """Deletes a pod and frees its slot, with no event for the scheduler."""
        place = {"pod_name": pod.metadata.name, "namespace": pod.metadata.namespace}
        cast(Any, self.kube_scheduler).patch_pod_revoked(**place)
        cast(Any, self.kube_scheduler).delete_pod(**place)
        self._forget_attempts(key := self.get_workload_key(workload))
        self.running.discard(key)

    def fail(self, key: Any, info: Any = None) -> None:
        self._forget_attempts(key)
        # The text can quote the pod. The scheduler stores it, and crashes if PostgreSQL refuses a character of it.
        super().fail(key, info and str(info)[:2000].replace("\0", "").encode(errors="replace").decode())

    def revoke_task(self, *, ti: TaskInstance) -> None:
        """Revokes the task and drops its unsent pod request. Airflow queues the try again, so it would get two pods."""
        waiting = cast(Any, self.task_queue)
        for _ in range(waiting.qsize()):
            job = waiting.get_nowait()
            waiting.task_done()
            if job.key != self.get_task_key(ti):
                waiting.put(job)
        try:
            super().revoke_task(ti=ti)
        except Exception as error:
            self.log.exception("Could not remove the pod of %s, which stays queued until the next check", ti)
            # Any other exception would stop the scheduler.
            raise NotImplementedError from error

    def end(self) -> None:
        # The watcher inherits the scheduler's SIGTERM handler and so does not stop, which costs 20 s for each team.
        for watcher in self.kube_scheduler.kube_watchers.values() if self.kube_scheduler else ():
            watcher.kill()
        super().end()

    def _handle_pod_publish_error(self, task: Any, e: Exception) -> bool:
        (workload,) = task.command
        if self.on_pod_not_created(workload, e, first=not self.task_publish_retries[task.key]):
            self.task_publish_retries[task.key] += 1
            cast(Any, self.task_queue).put(task)
            self.create_pods_after = datetime.now() + timedelta(seconds=RETRY_SECONDS)
            return True
        self.fail(task.key, e)
        return False

    def _change_state(self, results: Any, **options: Any) -> None:
        # A deleted pod's end is reported twice more. By then a rescheduled sensor may be running with the same key.
        if results.pod_name in self._ended_pods:
            return
        try:
            super()._change_state(self._explained(results) if results.key in self.running else results, **options)
        except Exception:
            # The stock loop would retry this result at once and without end, which stalls the scheduler.
            self.log.exception("Could not handle the end of the pod %s, which will be retried", results.pod_name)
            self._results_to_retry.append(results)
        else:
            if results.state in (None, TaskInstanceState.FAILED):
                self._ended_pods[results.pod_name] = True

    def _explained(self, results: Any) -> Any:
        if results.state is None and _left_its_task_running(results):
            return results._replace(state=TaskInstanceState.FAILED)
        if results.state == TaskInstanceState.FAILED:
            attempt = self.pod_launch_attempts.get(results.key)
            try:
                self.on_pod_failed(attempt.job.command[0] if attempt else None, results.pod_name)
            except Exception:
                self.log.exception("Could not tell why the pod %s failed", results.pod_name)
        return results

    def _list_pods(self, query_kwargs: Any) -> list[V1Pod]:
        return [pod for pod in self.list_pods(**query_kwargs) if _restore_annotations(pod)]

    def _forget_attempts(self, key: Any) -> None:
        self.pod_launch_attempts.pop(key, None)
        self.task_publish_retries.pop(key, None)


class _Scheduler(stock.AirflowKubernetesScheduler):
    def run_next(self, next_job: Any) -> None:
        """Wraps unexpected exceptions, on which the stock executor would drop the job and leave the task queued."""
        try:
            super().run_next(next_job)
        except (ApiException, HTTPError):
            raise
        except Exception as error:
            raise PodReconciliationError from error.__cause__ or error

    def delete_pod(self, pod_name: str, namespace: str) -> None:
        """Deletes in a thread, so that neither a failure nor a great number of pods holds up the scheduler."""
        self._deletions.put((pod_name, namespace))

    @cached_property
    def _deletions(self) -> SimpleQueue[tuple[str, str]]:
        deletions: SimpleQueue[tuple[str, str]] = SimpleQueue()
        Thread(target=self._delete_pods, args=[deletions], daemon=True).start()
        return deletions

    def _delete_pods(self, deletions: SimpleQueue[tuple[str, str]]) -> None:
        while place := deletions.get():
            try:
                super().delete_pod(*place)
            except Exception as error:
                self.log.warning("Could not delete the pod %s, which will be retried: %s", place[0], error)
                deletions.put(place)
                time.sleep(RETRY_SECONDS)


class _Watcher(stock.KubernetesJobWatcher):
    def run(self) -> None:
        try:
            super().run()
        finally:
            # The scheduler forks a new watcher in its next loop. A lasting error must not make it do so in every loop.
            time.sleep(RETRY_SECONDS)

    def _pod_events(self, kube_client: Any, query_kwargs: Any) -> Iterator[Any]:
        events = super()._pod_events(kube_client, query_kwargs)
        return (event for event in events if event and _restore_annotations(event["object"]))


def workload_of(pod: V1Pod) -> Any:
    """Returns None for a pod that only has the executor's labels, which any task can create."""
    try:
        return _WORKLOAD.validate_json(_workload_json(pod))
    except ValueError:
        return None


def _workload_json(pod: V1Pod) -> str:
    # A webhook may have put a container of its own first.
    arguments = (container.args or [] for container in pod.spec.containers)
    return next((args[-1] for args in arguments if args[-2:-1] == ["--json-string"]), "{}")


def _restore_annotations(pod: V1Pod) -> bool:
    """Gives this copy of a pod only annotations that the stock code can parse. Returns whether it runs a workload.

    A team can change its pods' annotations at any time, but not their arguments, so the workload is read from those.
    The annotations count only if a site's hook has rewritten the arguments. A workload from Airflow 3.3 is read too.
    """
    try:
        given = json.loads(_workload_json(pod)) or pod.metadata.annotations
        if "callback" in given:
            given = {names.CALLBACK_POD_ANNOTATION_KEY: given["callback"]["id"]}
        elif ti := given.get("ti"):
            index = {} if ti.get("region_index") is None else {"map_index": ti["region_index"]}
            given = ti | index | {names.TASK_INSTANCE_ID_ANNOTATION: ti["id"]}
        pod.metadata.annotations = _checked_annotations(given)
    except Exception:
        return False
    return True


def _checked_annotations(given: dict[str, Any]) -> dict[str, str]:
    for name in (names.CALLBACK_POD_ANNOTATION_KEY, names.CONNECTION_TEST_POD_ANNOTATION_KEY):
        if name in given:
            return {name: str(UUID(given[name]))}
    return {
        names.TASK_INSTANCE_ID_ANNOTATION: str(UUID(given[names.TASK_INSTANCE_ID_ANNOTATION])),
        # The stock code would look an empty run id up in the database.
        **{name: str(given[name])[:250] or "unknown" for name in ("dag_id", "task_id", "run_id")},
        "try_number": str(int(given["try_number"])),
        "map_index": str(int(given.get("map_index", -1))),
    }


def _left_its_task_running(results: Any) -> bool:
    """Whether the ended pod's task still shows as running. A supervisor does not report a killed task with retries."""
    is_task = isinstance(results.key, TaskInstanceUuid)
    return is_task and find_try(results.key.id) == (TaskInstanceState.RUNNING, results.pod_name)
