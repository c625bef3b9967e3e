from datetime import UTC, datetime, timedelta

import pytest
from airflow.models import TaskInstance
from airflow.models.tasklog import LogTemplate

from podyard.compat import task_log_handler
from podyard.compat.task_log_handler import SingleSourceTaskHandler

LONG_AGO = datetime.now(UTC) - timedelta(hours=1)


class Handler(SingleSourceTaskHandler):
    missing_log_message = "There is no log."

    def __init__(self, *lines):
        super().__init__("/nowhere")
        self.lines, self.requests = lines, []

    def read_lines(self, ti, log_path, *, ended, wait_seconds):
        self.requests.append((log_path, ended, wait_seconds > 0))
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
    ("columns", "ended", "waits"),
    [
        ({"state": "success", "hostname": "pod"}, True, True),
        ({"state": "success", "hostname": "pod", "updated_at": LONG_AGO}, True, False),
        ({"state": "up_for_retry", "hostname": "pod", "working_set": None}, True, True),
        ({"state": "failed"}, True, False),
        ({"state": "up_for_reschedule", "hostname": "pod"}, False, False),
    ],
)
def test_the_source_is_asked_once_and_waits_only_for_a_try_that_just_ran(read, monkeypatch, columns, ended, waits):
    monkeypatch.setattr(task_log_handler, "LAST_LINES_SECONDS", 1000)
    handler = Handler(b"line")
    assert read(handler, **columns) == (["line"], {"end_of_log": True, "log_pos": 1})
    assert handler.requests == [("load/1.log", ended, waits)]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"state": "failed", "hostname": "pod"}, "There is no log."),
        ({"state": "failed"}, "This try ended without starting, so it has no log."),
        ({"state": "queued"}, "This try has not started yet, so it has no log. Its state is queued."),
        ({"state": "up_for_retry"}, "This try has not started yet, so it has no log. Its state is up_for_retry."),
    ],
)
def test_a_missing_log_is_explained_by_the_state_of_its_try(read, columns, message):
    assert read(Handler(), **columns)[0] == [message]


def test_an_unavailable_log_is_explained(read):
    assert read(Handler(ConnectionError("The store is down.")), state="failed")[0] == ["The store is down."]
