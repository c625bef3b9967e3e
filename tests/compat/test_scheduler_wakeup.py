import inspect
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from airflow.jobs import scheduler_job_runner
from sqlalchemy import create_engine, text

from podyard.compat import scheduler_wakeup
from podyard.compat.scheduler_wakeup import InterruptibleSleep
from tools.servers.running import free_port

FOR_LONG = 120


@pytest.fixture
def sleep(metadata):
    metadata.add_task(state="running")
    metadata.add_task(state="deferred")
    sleep = InterruptibleSleep(metadata.engine)
    sleep(FOR_LONG)  # To a new scheduler, all is news.
    return sleep


def seconds_of(sleep, seconds):
    began = time.monotonic()
    sleep(seconds)
    return time.monotonic() - began


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE task_instance SET state = 'success' WHERE state = 'running'",
        "UPDATE task_instance SET state = 'scheduled' WHERE state = 'deferred'",
        "UPDATE dag_run SET state = 'queued'",
    ],
)
def test_new_work_wakes_the_scheduler(metadata, sleep, change):
    with ThreadPoolExecutor() as pool:
        slept = pool.submit(seconds_of, sleep, FOR_LONG)
        time.sleep(0.2)
        assert not slept.done()
        metadata.execute(text(change))
    assert slept.result() < FOR_LONG


def test_what_came_while_it_was_awake_is_not_slept_over(metadata, sleep):
    metadata.add_run("queued")
    assert seconds_of(sleep, FOR_LONG) < FOR_LONG


def test_a_task_that_comes_and_goes_while_it_rests_is_news(metadata, sleep):
    metadata.add_task(state="queued")
    time.sleep(1)  # As a long loop would, after which it rests as long.
    with ThreadPoolExecutor() as pool:
        slept = pool.submit(seconds_of, sleep, FOR_LONG)
        time.sleep(0.3)
        metadata.execute(text("UPDATE task_instance SET state = 'success' WHERE state = 'queued'"))
    assert 1 <= slept.result() < FOR_LONG


def test_a_heartbeat_does_not_wake_it(metadata, sleep):
    metadata.execute(text("UPDATE task_instance SET last_heartbeat_at = now()"))
    assert seconds_of(sleep, 0.3) >= 0.3


def test_without_its_database_it_sleeps_as_airflow_would():
    away = create_engine(f"postgresql+psycopg://nobody@127.0.0.1:{free_port()}/none")
    assert seconds_of(InterruptibleSleep(away), 0.3) >= 0.3


def test_the_scheduler_sleeps_in_one_place_and_that_call_is_replaced(monkeypatch):
    sleeps = re.findall(r"[\w.]*\bsleep\(.*", inspect.getsource(scheduler_job_runner))
    assert sleeps == ["time.sleep(min(self._scheduler_idle_sleep_time, next_event or 0))"]
    monkeypatch.setattr(scheduler_job_runner, "time", time)
    scheduler_wakeup.install()
    assert isinstance(scheduler_job_runner.time.sleep, InterruptibleSleep)
