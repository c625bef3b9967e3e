"""Lets a supervisor end with its task.

The task closes its sockets a moment before it exits. The supervisor would then wait on none until its next heartbeat,
and hold a pod or a slot for those seconds.
"""

from typing import Any

LOOK_SECONDS = 0.02


def install() -> None:
    from airflow.sdk.execution_time.supervisor import ActivitySubprocess

    serve = ActivitySubprocess._service_subprocess

    def serve_briefly(self: ActivitySubprocess, max_wait_time: float, *args: Any, **kwargs: Any) -> Any:
        return serve(self, max_wait_time if self._open_sockets else LOOK_SECONDS, *args, **kwargs)

    ActivitySubprocess._service_subprocess = serve_briefly  # type: ignore[assignment, method-assign]
