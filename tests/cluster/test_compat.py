"""Podyard's patches are installed in the running components. Other files mark their tests of `compat` modules too."""

import pytest

from tools.stack.shell import wait_for

TASKS = ["in_a_pod", "on_the_runner"]


@pytest.fixture(scope="module")
def run(stack):
    return stack.run_dag("patched")


@pytest.mark.compat("scheduler_wakeup")
def test_the_idle_scheduler_polls_for_new_work(stack):
    (scheduler,) = stack.pods("scheduler")
    polls = "SELECT 1 FROM pg_stat_activity WHERE client_addr = %s AND position('podyard_queued_runs' IN query) > 0"
    assert wait_for("the scheduler's query", lambda: stack.metadata(polls, scheduler.status.pod_ip), 240) == [(1,)]


@pytest.mark.compat("task_imports", "task_supervisor")
def test_a_task_pod_runs_podyards_program_without_airflows_models(run):
    report = run.xcom("in_a_pod")
    assert (report["program"], report["has the models"]) == (["python", "-m", "podyard.execution.task_pod"], False)


@pytest.mark.compat("preloading")
def test_the_dag_processor_and_the_runner_preload_and_a_task_pod_does_not(stack, run):
    assert stack.airflow.wait_for_dag("patched")["description"] == "preloaded: True"
    assert [run.xcom(task)["preloaded"] for task in TASKS] == [False, True]


@pytest.mark.compat("secrets_search_path", "supervisor_comms")
@pytest.mark.parametrize("task", TASKS)
def test_a_task_asks_the_database_through_podyards_back_end(run, task):
    assert run.xcom(task)["secrets back ends"] == ["PodyardBackend", "EnvironmentVariablesBackend", "DatabaseVariables"]
    assert run.xcom(task)["an absent variable"] is None


@pytest.mark.compat("pod_manager")
def test_a_stock_operator_watches_its_pod(stack):
    assert stack.run_dag("patched_stock_operator").xcom("stock", "pod_manager") == "WatchingPodManager"
