"""Watches a pod and forwards its log until both have ended.

Each watch and log has a thread that only fills one queue. All else happens in the task's main thread, where Airflow's
signals and timeouts arrive.
"""

import queue
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from kubernetes.client import CoreV1Event, V1Pod

from podyard.k8s import autoscaler, orphaned_pods, pod_diagnosis
from podyard.k8s.api_calls import API_ERRORS
from podyard.k8s.wait_deadline import PodError, WaitDeadline
from podyard.k8s.watches import Stream, model_of
from podyard.operators.container_log import ContainerLog
from podyard.operators.log_forwarder import LONGEST_DELAY, LogForwarder
from podyard.operators.pod_launcher import PodLauncher, is_finished, name_of, seconds_to_stop

# A pod that starts sooner has no events worth a request.
_SLOW_START = 3
_ENDED_LOG_TIMEOUT = 60


@dataclass
class MonitorOptions:
    """What the task's author asked for."""

    logs_of: Collection[str]
    scheduling: WaitDeadline
    startup: Callable[[], WaitDeadline]
    log_events: bool
    on_start: Callable[[V1Pod], None]
    on_line: Callable[[str, str, str], None] | None
    """Takes the container, the line's stamp and its text."""
    filter_lines: Callable[[list[str]], list[str]] = list
    """Gives the lines that are for the task's log."""
    has_result: Callable[[], bool] = bool
    """Whether the lines so far hold the pod's result, so that its end need not be awaited."""


class PodMonitor:
    def __init__(self, launcher: PodLauncher, pod: V1Pod, forwarder: LogForwarder, options: MonitorOptions) -> None:
        self.pod = pod
        self.events: list[CoreV1Event] = []
        self._launcher, self._forwarder, self._options = launcher, forwarder, options
        # Bounded, so that a pod that prints faster than the task can log does not fill its memory.
        self._inbox: queue.Queue[Callable[[], None]] = queue.Queue(64)
        self._streams: list[Stream] = []
        self._logs: dict[str, ContainerLog] = {}
        self._unread: set[str] = set()
        self._startup: WaitDeadline | None = None
        self._started = self._gone = self._watches_events = False
        self._began = self._renewed = self._last_message = time.monotonic()
        self._stop_by: float | None = None

    def run(self) -> None:
        """Returns when the pod has logged its result or has ended. Raises PodError if it never will."""
        try:
            self._watch("pods", f"metadata.name={name_of(self.pod)}", self._see_pod, self._lose_contact)
            while not is_finished(self.pod) and not self._gone:
                self._serve()
                if self._options.has_result():
                    return
                self._check()
            self._read_logs_to_their_end()
            if not is_finished(self.pod):
                raise PodError(pod_diagnosis.why_disrupted(self.pod) or "The pod was deleted before it had finished.")
        finally:
            for stream in self._streams:
                stream.close()
            self._forwarder.flush()

    def _serve(self) -> None:
        try:
            self._inbox.get(timeout=LONGEST_DELAY if self._forwarder.holds_lines else 1)()
            self._last_message = time.monotonic()
        except queue.Empty:
            self._forwarder.flush()
        self._launcher.check_not_stopped()

    def _check(self) -> None:
        now = time.monotonic()
        if is_finished(self.pod) or self._gone:
            return
        if self._stop_by and now > self._stop_by:
            raise PodError(f"{pod_diagnosis.why_disrupted(self.pod)} Its node does not confirm that it has stopped.")
        if now - self._renewed > orphaned_pods.RENEW_EVERY:
            self._renewed = now
            # If the pod is gone or Kubernetes is away, the watch says so.
            with suppress(*API_ERRORS):
                self._launcher.label(self.pod, orphaned_pods.lease())
        if self._started:
            return
        obstacle = pod_diagnosis.why_waiting(self.pod, self.events)
        if not (self.pod.spec and self.pod.spec.node_name):
            self._options.scheduling.check(obstacle, partial(autoscaler.may_get_node, self._launcher.client, self.pod))
        elif _is_initialising(self.pod):
            self._startup = None
        else:
            self._startup = self._startup or self._options.startup()
            self._startup.check(obstacle)
        if not self._watches_events and now - self._began > _SLOW_START and self.pod.metadata:
            self._watches_events = True
            self._watch("events", f"involvedObject.uid={self.pod.metadata.uid}", self._see_event, self._lose_events)

    def _read_logs_to_their_end(self) -> None:
        self._open_logs()
        for log in self._logs.values():
            log.finish()
        self._last_message = time.monotonic()
        while self._unread:
            self._serve()
            silence = time.monotonic() - self._last_message
            if silence > _ENDED_LOG_TIMEOUT:
                self._launcher.log.warning("The pod's node does not answer, so the end of its log may be missing.")
                return
            if silence > 5:
                for log in self._logs.values():
                    log.stop_following()

    def _see_pod(self, state: dict[str, Any] | None) -> None:
        # Once it has finished, a deletion must not turn its outcome into a disruption.
        if is_finished(self.pod):
            return
        if state is None:
            self._gone = True
            return
        self.pod = model_of(self._launcher.client, state, "V1Pod")
        if state["metadata"].get("deletionTimestamp") and not self._stop_by:
            self._stop_by = time.monotonic() + seconds_to_stop(self.pod)
        statuses = self.pod.status and self.pod.status.container_statuses
        if not self._started and statuses and all(status.state and not status.state.waiting for status in statuses):
            self._started = True
            self._options.on_start(self.pod)
        self._open_logs()

    def _see_event(self, state: dict[str, Any] | None) -> None:
        if state is None or self._started:
            return
        event = model_of(self._launcher.client, state, "CoreV1Event")
        if self._options.log_events and event.type == "Normal" and all(event.message != e.message for e in self.events):
            self._launcher.log.info("Pod event: %s", event.message)
        self.events.append(event)
        self.events.sort(key=pod_diagnosis.time_of)

    def _see_lines(self, container: str, stamped: list[str]) -> None:
        parts = [line.partition(" ") for line in stamped]
        self._forwarder.add(container, self._options.filter_lines([text for _, _, text in parts]))
        if self._options.on_line:
            for stamp, _, text in parts:
                self._options.on_line(container, stamp, text)

    def _open_logs(self) -> None:
        for status in pod_diagnosis.container_statuses(self.pod):
            name, state = status.name, status.state
            if name not in self._options.logs_of or not state or not status.container_id or state.waiting:
                continue
            log = self._logs.get(name)
            is_new = log is None
            log = log or ContainerLog(self._launcher.client, self._launcher.namespace, name_of(self.pod), name)
            if state.terminated:
                log.finish()
            if is_new:
                self._logs[name] = log
                self._unread.add(name)
                self._pump(log, log.read(), partial(self._see_lines, name), partial(self._end_log, name))

    def _end_log(self, container: str, error: Exception | None) -> None:
        self._unread.discard(container)
        if error:
            self._launcher.log.warning("The rest of container %s's log cannot be read: %s", container, _brief(error))

    def _lose_contact(self, error: Exception | None) -> None:
        raise PodError(f"The pod can no longer be watched: {_brief(error)}")

    def _lose_events(self, error: Exception | None) -> None:
        self._launcher.log.warning("The pod's events cannot be read: %s", _brief(error))

    def _watch(
        self, kind: str, selector: str, see: Callable[[Any], None], end: Callable[[Exception | None], None]
    ) -> None:
        stream = Stream(self._launcher.client)
        self._pump(stream, stream.watch(f"namespaces/{self._launcher.namespace}/{kind}", selector), see, end)

    def _pump(
        self, stream: Stream, items: Iterator[Any], see: Callable[[Any], None], end: Callable[[Exception | None], None]
    ) -> None:
        def post(action: Callable[[], None]) -> None:
            while not stream.closed.is_set():
                with suppress(queue.Full):
                    return self._inbox.put(action, timeout=1)
            return None

        def pump() -> None:
            try:
                for item in items:
                    post(partial(see, item))
            except Exception as error:
                post(partial(end, error))
            else:
                post(partial(end, None))

        self._streams.append(stream)
        threading.Thread(target=pump, daemon=True).start()


def _is_initialising(pod: V1Pod) -> bool:
    """An init container is at work, which may take as long as it needs."""
    statuses, sidecars = (pod.status and pod.status.init_container_statuses) or [], pod_diagnosis.sidecars(pod)
    return any(status.state and status.state.running and status.name not in sidecars for status in statuses)


def _brief(error: Exception | None) -> str:
    return str(getattr(error, "reason", None) or error)
