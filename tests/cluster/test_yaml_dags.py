"""A DAG in YAML is delivered from git, and its tasks run under the policies."""

import pytest

from tools.stack.shell import wait_for


@pytest.fixture(scope="module")
def run(stack):
    return stack.run_dag("declared")


def test_the_policies_give_it_its_teams_tag_and_owner(stack):
    dag = stack.airflow.wait_for_dag("declared")
    assert ([tag["name"] for tag in dag["tags"]], dag["owners"]) == (["data_engineering"], ["data_engineering"])


@pytest.mark.parametrize(("task", "host"), [("in_a_pod", "declared-in-a-pod-"), ("on_the_runner", "podyard-runner-")])
def test_its_tasks_run_in_a_pod_and_on_the_runner_with_their_logs(run, task, host):
    assert run.xcom(task).startswith(f"data_engineering on {host}")
    wait_for("the log", lambda: run.xcom(task) in run.log(task), 240)
