"""A task log handler for the API server that reads from one source only.

Relies on `FileTaskHandler._read` and `_render_filename`, on `LogStreamAccumulator`, on a try getting its `hostname`
when it starts, and on its `DagVersion` naming its bundle. With the public `RemoteLogIO` for reading, the stock handler
also asks the task's pod, which needs rights in the teams' namespaces and repeats lines.
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from airflow.models.dag import DagModel
from airflow.models.dag_version import DagVersion
from airflow.utils.log.file_task_handler import FileTaskHandler, StructuredLogMessage
from airflow.utils.log.log_stream_accumulator import LogStreamAccumulator
from airflow.utils.session import create_session
from airflow.utils.state import State, TaskInstanceState
from pydantic import ValidationError
from sqlalchemy import select

LINES_IN_MEMORY = 5000
LAST_LINES_SECONDS = 10
"""A task reports its end before it sends its last lines, so a read waits for them until this long after the report."""


class SingleSourceTaskHandler(FileTaskHandler):
    missing_log_message: str

    def read_lines(self, ti: Any, log_path: str, *, ended: bool, wait_seconds: float) -> Iterator[bytes]:
        """Yields the JSON lines of one try, after waiting up to `wait_seconds` for the log to be complete.

        `ended` is true if the try will not run again. The message of a ConnectionError is shown in place of the log.
        """
        raise NotImplementedError

    def _read(self, ti: Any, try_number: int, metadata: Any = None) -> Any:
        seen = (metadata or {}).get("log_pos", 0)
        # Each try has its own row. An earlier try's row is archived, with whatever state it had then.
        ended = not ti.working_set or ti.state in State.finished
        growing = not ended and ti.state in (TaskInstanceState.RUNNING, TaskInstanceState.DEFERRED)
        wait = 0.0
        if ended and ti.hostname and ti.updated_at:
            wait = max(0, LAST_LINES_SECONDS - abs(datetime.now(UTC) - ti.updated_at).total_seconds())
        path = self._render_filename(ti, try_number)
        lines = islice(self.read_lines(ti, path, ended=ended, wait_seconds=wait), seen, None)
        try:
            with LogStreamAccumulator((_parsed(line) for line in lines), LINES_IN_MEMORY) as log:
                if growing or seen or log.total_lines:
                    return log.stream, {"end_of_log": not growing, "log_pos": seen + log.total_lines}
            problem = self._why_there_is_no_log(ti, ended=ended)
        except ConnectionError as error:
            problem = str(error)
        return [StructuredLogMessage(event=problem)], {"end_of_log": True, "log_pos": seen}

    def _why_there_is_no_log(self, ti: Any, *, ended: bool) -> str:
        if ti.hostname:
            return self.missing_log_message
        if ended:
            return "This try ended without starting, so it has no log."
        return f"This try has not started yet, so it has no log. Its state is {ti.state or 'none'}."


def team_that_ran(ti: Any) -> str:
    """A DAG that moved to another team leaves its earlier logs with the team that wrote them."""
    # `ti.dag_version` cannot be used, because a streamed reply is read after the request's session has closed.
    with create_session(scoped=False) as session:
        bundle = session.scalar(select(DagVersion.bundle_name).where(DagVersion.id == ti.dag_version_id))
        return str(bundle or DagModel.get_team_name(ti.dag_id, session=session))


def _parsed(line: bytes) -> StructuredLogMessage:
    try:
        return StructuredLogMessage.model_validate_json(line)
    except ValidationError:
        return StructuredLogMessage(event=line.decode(errors="replace"))
