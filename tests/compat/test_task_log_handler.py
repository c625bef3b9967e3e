from datetime import UTC, datetime, timedelta

import pytest
from airflow.models import TaskInstance
from airflow.models.tasklog import LogTemplate

from podyard.compat.task_log_handler import LogUnavailableError, SingleSourceTaskHandler

LONG_AGO = datetime.now(UTC) - timedelta(hours=1)


class Handler(SingleSourceTaskHandler):
    missing_log_message = "There is no log."

    def __init__(self, *lines):
        super().__init__("/nowhere")
        self.lines, self.requests = lines, []

    def read_lines(self, ti, log_path, *, ended):
        self.requests.append((log_path, ended))
        for line in self.lines:
            if isinstance(line, Exception):
                raise line
            yield line


@pytest.fixture
def read(metadata):
    with metadata.sessions.begin() as session:
        session.add(LogTemplate(filename="{{ ti.task_id }}/{{ try_number }}.log", elasticsearch_id=""))

    def read(handler, position=None, **columns):
        with metadata.sessions() as session:
            options = {"include_all_attempts": True}
            ti = session.get(TaskInstance, metadata.add_task(**columns)["id"], execution_options=options)
            messages, position = handler.read(ti, ti.try_number, position)
        return [message.event for message in messages], position

    return read


def test_a_running_tasks_log_is_read_on_from_the_last_position(read):
    events, position = read(Handler(b'{"event": "one"}'), state="running")
    assert (events, position["end_of_log"]) == (["one"], False)
    assert read(Handler(b'{"event": "one"}', b"not JSON"), position, state="running")[0] == ["not JSON"]


@pytest.mark.parametrize(
    ("columns", "ended"),
    [
        ({"state": "success", "end_date": LONG_AGO}, True),
        ({"state": "success", "end_date": LONG_AGO + timedelta(days=1)}, False),
        ({"state": "failed", "end_date": LONG_AGO, "working_set": None}, True),
    ],
)
def test_the_source_is_asked_once_for_airflows_path_and_told_whether_more_lines_may_come(read, columns, ended):
    handler = Handler(b"line")
    assert read(handler, **columns) == (["line"], {"end_of_log": True, "log_pos": 1})
    assert handler.requests == [("load/1.log", ended)]


def test_a_missing_or_unavailable_log_is_explained(read):
    assert read(Handler(), state="failed")[0] == ["There is no log."]
    assert read(Handler(LogUnavailableError("The store is down.")), state="failed")[0] == ["The store is down."]
