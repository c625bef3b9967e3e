import inspect
import re
import time

import pytest
from airflow.jobs import scheduler_job_runner
from sqlalchemy import create_engine, text

from podyard.compat import scheduler_wakeup
from podyard.compat.scheduler_wakeup import POLL_SECONDS, InterruptibleSleep
from tests.k8s.fakes import Clock
from tools.servers.running import free_port

IDLE_SECONDS = 1


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch, scheduler_wakeup)


@pytest.fixture
def sleep(metadata, clock, monkeypatch):
    """Returns how long one idle sleep takes on the fake clock. The SQL `change` runs after its first poll."""
    metadata.add_task(state="running")
    metadata.add_task(state="deferred")
    idle_sleep, changes = InterruptibleSleep(metadata.engine), []

    def advance(seconds):
        clock.now += seconds
        while changes:
            metadata.execute(text(changes.pop()))

    def sleep(*change):
        began = clock.now
        changes.extend(change)
        idle_sleep(IDLE_SECONDS)
        return round(clock.now - began, 6)

    monkeypatch.setattr(clock, "sleep", advance)
    sleep()  # The first sleep has no counts to compare with, and ends at once.
    return sleep


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE task_instance SET state = 'success' WHERE state = 'running'",
        "UPDATE task_instance SET state = 'scheduled' WHERE state = 'deferred'",
        "UPDATE dag_run SET state = 'queued'",
    ],
)
def test_new_work_wakes_the_scheduler_at_the_next_poll(sleep, change):
    assert sleep(change) == POLL_SECONDS


def test_work_that_came_during_a_loop_ends_the_next_sleep_at_once(metadata, sleep):
    metadata.add_run("queued")
    assert sleep() == 0


def test_a_task_that_is_queued_in_a_loop_and_then_ends_leaves_a_sleep_as_long_as_that_loop(metadata, sleep, clock):
    task = metadata.add_task(state="queued")
    clock.now += 0.25
    assert sleep(f"UPDATE task_instance SET state = 'success' WHERE id = '{task['id']}'") == 0.25


def test_a_heartbeat_does_not_wake_the_scheduler(sleep):
    assert sleep("UPDATE task_instance SET last_heartbeat_at = now()") == IDLE_SECONDS


def test_without_its_database_the_scheduler_sleeps_as_airflows_would(clock):
    unavailable = create_engine(f"postgresql+psycopg://nobody@127.0.0.1:{free_port()}/none")
    InterruptibleSleep(unavailable)(IDLE_SECONDS)
    assert clock.now == IDLE_SECONDS


def test_the_scheduler_sleeps_in_one_place_and_that_call_is_replaced(monkeypatch):
    sleeps = re.findall(r"[\w.]*\bsleep\(.*", inspect.getsource(scheduler_job_runner))
    assert sleeps == ["time.sleep(min(self._scheduler_idle_sleep_time, next_event or 0))"]
    monkeypatch.setattr(scheduler_job_runner, "time", time)
    scheduler_wakeup.install()
    assert isinstance(scheduler_job_runner.time.sleep, InterruptibleSleep)
