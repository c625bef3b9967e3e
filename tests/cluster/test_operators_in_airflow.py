"""What only the installed Airflow can show of PodOperator: its signals, its log's route and the team's own Role."""

import re

import pytest

from tools.stack.shell import wait_for


def pods_of(stack, dag_id):
    namespace = stack.team_namespace("data_engineering")
    return stack.core.list_namespaced_pod(namespace, label_selector=f"dag_id={dag_id},kubernetes_pod_operator").items


@pytest.fixture(scope="module")
def ended(stack):
    return stack.run_dag("data_engineering__pod_cases__ends", expect="failed")


@pytest.mark.compat("pod_operator")
def test_100000_lines_reach_the_tasks_log_once_and_the_injected_secret_does_not(stack, ended):
    log, password = ended.log("talk"), stack.passwords["warehouse"]
    assert ended.xcom("talk") == [len(password)]
    assert re.findall(r"^\[base\] (\d+)\b", log, re.MULTILINE) == [str(number) for number in range(1, 100_001)]
    assert "[base] password ***" in log
    assert password not in log + str(ended.task("talk")["rendered_fields"])


def test_a_task_that_times_out_deletes_its_pod(stack, ended):
    assert ended.states()["overdue"] == "failed"
    assert "Timeout" in ended.log("overdue")
    assert "kubernetes_default" not in ended.log("overdue")
    wait_for("the pods to go", lambda: not pods_of(stack, ended.dag_id), 240)


def test_a_run_that_is_cleared_or_marked_failed_stops_its_pod(stack):
    run = stack.start_dag("data_engineering__pod_cases__waits")

    def running_try(number):
        pods = pods_of(stack, run.dag_id)
        at_work = [pod.metadata.labels["try_number"] for pod in pods if pod.status.phase in ("Pending", "Running")]
        assert len(at_work) <= 1
        return at_work == [str(number)] and pods[0].status.phase == "Running"

    wait_for("the first pod", lambda: running_try(1), 200)
    stack.airflow.post(f"{run.path}/clear", dry_run=False)
    wait_for("the second pod alone", lambda: running_try(2), 200)
    stack.airflow.patch(run.path, state="failed")
    wait_for("the pod to go", lambda: not pods_of(stack, run.dag_id), 240)
