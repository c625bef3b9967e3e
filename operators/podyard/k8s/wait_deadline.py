"""Decides how long to wait for a pod that does not start. It does not need the Kubernetes client."""

import math
import time
from collections.abc import Callable

from podyard.k8s.pod_diagnosis import PodProblem


class PodError(Exception):
    """A pod could not be created, did not start or failed."""

    def __init__(self, cause: str, *, non_retryable: bool = False) -> None:
        super().__init__(cause)
        self.non_retryable = non_retryable


class WaitDeadline:
    """Times one pod's wait, which starts now. `setting` names the option that sets `limit`, for the messages."""

    def __init__(
        self, warn: Callable[[str], object], limit: float, setting: str = "", remind_every: float = 60
    ) -> None:
        self._warn, self._limit, self._remind_every = warn, limit, remind_every
        self._hint = f" `{setting}` sets how long to wait." if setting else ""
        self._began = time.monotonic()
        self._grace_began: float | None = None
        self._warned_at: dict[str, float] = {}

    def check(self, problem: PodProblem | None, may_get_node: Callable[[], bool] = bool) -> None:
        """Raises PodError once the wait is over, and until then warns of the problem.

        `may_get_node` is called just before the wait would end because no node can run the pod.
        """
        now, waiting = time.monotonic(), f"Waiting for at most {_duration(self._limit)} in all.{self._hint}"
        if problem is None or problem.grace is None:
            self._grace_began = None
        elif problem.non_retryable:
            raise PodError(problem.cause, non_retryable=True)
        elif self._grace_began is None:
            self._grace_began = now
        elif now - self._grace_began >= problem.grace:
            if problem.reason != "Unschedulable" or not may_get_node():
                raise PodError(f"{problem.cause} Gave up after {_duration(problem.grace)}.")
            self._grace_began = now
            self._remind(f"An autoscaler may be adding a node for the pod. {waiting}")
        if now - self._began >= self._limit:
            cause = problem.cause if problem else "The pod has not started."
            raise PodError(f"{cause} Gave up after {_duration(self._limit)}.{self._hint}")
        if problem and problem.grace:
            self._remind(f"{problem.cause} Waiting {_duration(problem.grace)} for this to change.")
        elif problem:
            self._remind(f"{problem.cause} {waiting}")

    def _remind(self, text: str) -> None:
        if time.monotonic() - self._warned_at.get(text, -math.inf) >= self._remind_every:
            self._warned_at[text] = time.monotonic()
            self._warn(text)


def _duration(seconds: float) -> str:
    return f"{seconds / 60:.0f} minutes" if seconds >= 300 else f"{seconds:g} s"
