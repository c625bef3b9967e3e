"""KubernetesExecutor with hooks for pods that are refused or fail, and with the fixes that its methods describe.

Relies on its private methods `_handle_pod_publish_error`, `_change_state`, `_list_pods` and
`_task_instance_id_from_pod`, on its queue of pods to create, on its records of attempts, and on its `kube_scheduler`.
The stock executor has no hook for these events, and reports them only in the scheduler's log, which a DAG's author
cannot read.
"""

import json
from datetime import datetime, timedelta
from functools import cached_property
from http import HTTPStatus
from typing import Any, cast
from uuid import UUID

from airflow.executors import workloads
from airflow.executors.workloads.types import TaskInstanceUuid
from airflow.models.taskinstance import TaskInstance
from airflow.providers.cncf.kubernetes.executors.kubernetes_executor import KubernetesExecutor
from airflow.providers.cncf.kubernetes.executors.kubernetes_executor_types import (
    get_callback_id,
    get_connection_test_id,
)
from airflow.providers.cncf.kubernetes.kubernetes_helper_functions import annotations_to_key
from airflow.utils.state import TaskInstanceState
from cachetools import LRUCache
from kubernetes.client import ApiException, V1Pod
from pydantic import TypeAdapter

from podyard.compat.try_state import find_try

CREATION_RETRY_DELAY = timedelta(seconds=2)

_WORKLOAD: TypeAdapter[Any] = TypeAdapter(workloads.All)


class HookedKubernetesExecutor(KubernetesExecutor):
    def on_pod_not_created(self, workload: Any, error: Exception, *, first: bool) -> bool:
        """Returns whether to try again. `first` is false from the second failure of one workload on."""
        raise NotImplementedError

    def on_pod_failed(self, workload: Any | None, pod_name: str) -> None:
        """Runs before the pod is deleted. There is no workload for a pod that was adopted from another scheduler."""
        raise NotImplementedError

    @property
    def own_pods_selector(self) -> str:
        return f"airflow-worker={self.job_id}"

    def revoke_pod(self, pod: V1Pod, workload: Any) -> None:
        """Deletes a pod and frees its slot, with no event for the scheduler."""
        place = {"pod_name": pod.metadata.name, "namespace": pod.metadata.namespace}
        cast(Any, self.kube_scheduler).patch_pod_revoked(**place)
        cast(Any, self.kube_scheduler).delete_pod(**place)
        self._forget_attempts(key := self.get_workload_key(workload))
        self.running.discard(key)

    def fail(self, key: Any, info: Any = None) -> None:
        self._forget_attempts(key)
        super().fail(key, info)

    def revoke_task(self, *, ti: TaskInstance) -> None:
        """Also drops a job that still waits for its pod. Airflow queues the same try again, which would get two."""
        waiting = cast(Any, self.task_queue)
        for _ in range(waiting.qsize()):
            job = waiting.get_nowait()
            waiting.task_done()
            if job.key != self.get_task_key(ti):
                waiting.put(job)
        super().revoke_task(ti=ti)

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
            self.create_pods_after = datetime.now() + CREATION_RETRY_DELAY
            return True
        self.fail(task.key, e)
        return False

    def _change_state(self, results: Any, **options: Any) -> None:
        # Deleting a pod reports its end twice more. By then a rescheduled sensor may be back under the same key.
        if self._last_ended_pods.get(results.key) == results.pod_name:
            return
        if results.state is None and _left_its_task_running(results):
            results = results._replace(state=TaskInstanceState.FAILED)
        elif results.state == TaskInstanceState.FAILED and results.key in self.running:
            attempt = self.pod_launch_attempts.get(results.key)
            try:
                self.on_pod_failed(attempt.job.command[0] if attempt else None, results.pod_name)
            except Exception:
                # The stock code would try this result again at once and without end, which stops the scheduler.
                self.log.exception("Could not tell why the pod %s failed", results.pod_name)
        super()._change_state(results, **options)
        if results.state in (None, TaskInstanceState.FAILED):
            self._last_ended_pods[results.key] = results.pod_name

    def _list_pods(self, query_kwargs: Any) -> list[Any]:
        pods = super()._list_pods(query_kwargs)  # type: ignore[no-untyped-call]
        return [pod for pod in pods if self._has_valid_annotations(pod)]

    def _has_valid_annotations(self, pod: Any) -> bool:
        """A team can annotate its pods freely, and the stock code raises when it adopts one that it cannot parse."""
        annotations = pod.metadata.annotations
        try:
            if workload_id := get_callback_id(annotations) or get_connection_test_id(annotations):
                UUID(workload_id)
            else:
                annotations_to_key(annotations)
        except Exception as error:
            self.log.warning("The pod %s is left alone, as its annotations are not valid: %r", pod.metadata.name, error)
            return False
        return True

    def _task_instance_id_from_pod(self, pod: Any, kube_client: Any) -> UUID | None:
        # A pod from Airflow 3.3 has the id only in its arguments, where the stock executor reads it only if the pod
        # runs Airflow's own program. It would start such a task again beside the pod that still runs it.
        if found := super()._task_instance_id_from_pod(pod, kube_client):
            return found
        try:
            whole = kube_client.read_namespaced_pod(pod.metadata.name, pod.metadata.namespace)
            return UUID(json.loads(whole.spec.containers[0].args[-1])["ti"]["id"])
        except ApiException as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
        except (AttributeError, LookupError, TypeError, ValueError):
            self.log.warning("The pod %s has the executor's labels, but no task in its arguments", pod.metadata.name)
        return None

    @cached_property
    def _last_ended_pods(self) -> LRUCache[Any, str]:
        return LRUCache(10_000)

    def _forget_attempts(self, key: Any) -> None:
        self.pod_launch_attempts.pop(key, None)
        self.task_publish_retries.pop(key, None)


def workload_of(pod: V1Pod) -> Any:
    """Returns None for a pod that only has the executor's labels, which any task can create."""
    try:
        return _WORKLOAD.validate_json((pod.spec.containers[0].args or [""])[-1])
    except ValueError:
        return None


def _left_its_task_running(results: Any) -> bool:
    """A supervisor does not report a killed task that has retries left, so Airflow would wait five minutes."""
    is_task = isinstance(results.key, TaskInstanceUuid)
    return is_task and find_try(results.key.id) == (TaskInstanceState.RUNNING, results.pod_name)
