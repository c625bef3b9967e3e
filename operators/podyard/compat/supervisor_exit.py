"""Makes a task's supervisor exit as soon as the task has.

A task closes its sockets a moment before it exits. The supervisor then selects on no socket until its next heartbeat,
and holds a pod or a runner slot for those seconds.

Relies on `ActivitySubprocess._service_subprocess` doing that wait, and on `_open_sockets`. The only setting that
shortens the wait is the heartbeat interval, which also multiplies the requests to the API server.
"""

from typing import Any

POLL_SECONDS = 0.02


def install() -> None:
    from airflow.sdk.execution_time.supervisor import ActivitySubprocess

    service = ActivitySubprocess._service_subprocess

    def service_briefly(self: ActivitySubprocess, max_wait_time: float, *args: Any, **kwargs: Any) -> Any:
        return service(self, max_wait_time if self._open_sockets else POLL_SECONDS, *args, **kwargs)

    ActivitySubprocess._service_subprocess = service_briefly  # type: ignore[assignment, method-assign]
