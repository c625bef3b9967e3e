import time
import uuid

import httpx
import pytest
from airflow.models import TaskInstance

from podyard.execution import runner_executor
from podyard.execution.runner_executor import RunnerExecutor
from tools.stack.shell import wait_for


@pytest.fixture
def executor(monkeypatch):
    monkeypatch.setattr(runner_executor, "write_task_log", lambda *_: None)
    return RunnerExecutor("data_engineering")


def events_after(executor, *workloads, fault=None):
    executor._run = lambda workload: fault
    for workload in workloads:
        executor.queue_workload(workload, session=None)
    while executor.slots_occupied:
        executor.heartbeat()
        time.sleep(0.01)
    return {key.id: state for key, (state, _) in executor.get_event_buffer().items()}


@pytest.mark.parametrize(("state", "reported"), [("running", True), ("restarting", True), ("scheduled", False)])
def test_an_end_is_reported_only_for_a_try_that_has_not_moved_on(executor, metadata, make_workload, state, reported):
    task = metadata.add_task(state=state)
    assert events_after(executor, make_workload(**task)) == ({task["id"]: "success"} if reported else {})


def test_two_loops_iterations_with_the_same_coordinates_fail_separately(executor, make_workload):
    workloads = [make_workload(region_id=uuid.uuid4(), region_index=1) for _ in range(2)]
    assert events_after(executor, *workloads, fault="lost") == {each.ti.id: "failed" for each in workloads}


def test_an_adopted_task_holds_no_slot_and_a_queued_one_keeps_its_try(executor, metadata):
    with metadata.sessions() as session:
        running, queued = (session.get(TaskInstance, metadata.add_task(state=s)["id"]) for s in ("running", "queued"))
        assert executor.try_adopt_task_instances([running, queued]) == []
        assert (running.state, queued.state) == ("running", "scheduled")
    executor.heartbeat()
    assert executor.slots_occupied == 0


@pytest.mark.parametrize("last_bytes", [b"", b"\n\n"])
def test_a_runner_that_dies_during_a_task_fails_it_and_is_not_offered_it_again(executor, make_workload, last_bytes):
    offers = []

    def broken_body():
        yield last_bytes
        if last_bytes:
            raise httpx.ReadError("Connection reset by peer")

    def answer(request):
        offers.append(request)
        if len(offers) == 1:
            raise httpx.ConnectError("Connection refused")
        return httpx.Response(200, content=broken_body())

    executor._runner = httpx.Client(base_url="http://runner", transport=httpx.MockTransport(answer))
    executor.queue_workload(make_workload(), session=None)
    wait_for("the task to end", lambda: executor.heartbeat() or not executor.slots_occupied, interval=0.05)
    [(state, cause)] = executor.get_event_buffer().values()
    assert (state, len(offers)) == ("failed", 2)
    assert "died, or lost its network" in cause


def test_a_runners_answer_is_cut_and_made_fit_for_the_database():
    reply = httpx.Response(200, content=iter([b"\n" * 5000, b"a\0\xff", b"b" * 5000]))
    assert runner_executor._read_answer(reply) == "a\ufffd".ljust(runner_executor.MAX_ANSWER_BYTES - 1, "b")
