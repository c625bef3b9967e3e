"""A task log handler for the API server that reads from one source only.

Relies on `FileTaskHandler._read` and `_render_filename`, on `LogStreamAccumulator`, and on a try's `DagVersion` naming
its bundle. With the public `RemoteLogIO` for reading, the stock handler also asks the task's pod, which needs rights in
the teams' namespaces and repeats lines.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

from airflow.models.dag import DagModel
from airflow.models.dag_version import DagVersion
from airflow.utils.log.file_task_handler import FileTaskHandler, StructuredLogMessage
from airflow.utils.log.log_stream_accumulator import LogStreamAccumulator
from airflow.utils.session import create_session
from airflow.utils.state import TaskInstanceState
from pydantic import ValidationError
from sqlalchemy import select

LINES_IN_MEMORY = 5000
LAST_LINES_DELAY = timedelta(seconds=10)
"""A task reports its end before it sends its last lines."""


class LogUnavailableError(Exception):
    """The message is shown in place of the log."""


class SingleSourceTaskHandler(FileTaskHandler):
    missing_log_message: str

    def read_lines(self, ti: Any, log_path: str, *, ended: bool) -> Iterator[bytes]:
        """Yields the JSON lines of one try. `ended` is true if no more are expected."""
        raise NotImplementedError

    def _read(self, ti: Any, try_number: int, metadata: Any = None) -> Any:
        seen = (metadata or {}).get("log_pos", 0)
        # Each try has its own row. An earlier try's row is archived, with whatever state it had then.
        growing = bool(ti.working_set) and ti.state in (TaskInstanceState.RUNNING, TaskInstanceState.DEFERRED)
        ended = not growing and bool(ti.end_date) and ti.end_date < datetime.now(UTC) - LAST_LINES_DELAY
        lines = islice(self.read_lines(ti, self._render_filename(ti, try_number), ended=ended), seen, None)
        try:
            with LogStreamAccumulator((_parsed(line) for line in lines), LINES_IN_MEMORY) as log:
                if growing or seen or log.total_lines:
                    return log.stream, {"end_of_log": not growing, "log_pos": seen + log.total_lines}
            problem = self.missing_log_message
        except LogUnavailableError as error:
            problem = str(error)
        return [StructuredLogMessage(event=problem)], {"end_of_log": True, "log_pos": seen}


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
