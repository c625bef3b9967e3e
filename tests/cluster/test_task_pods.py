"""What an author reads when a task's own pod does not start."""

import pytest

from tools.stack.shell import wait_for


@pytest.fixture(scope="module")
def refused(stack):
    return stack.run_dag("pods_refused", expect="failed")


@pytest.mark.parametrize(
    ("task", "cause"),
    [("foreign", "policies.allowedRegistries"), ("bad_name", "cannot be pulled"), ("greedy", "whole quota")],
)
@pytest.mark.compat("kubernetes_executor")
def test_a_hopeless_pod_fails_its_task_with_the_cause_in_its_log(refused, task, cause):
    assert cause in refused.log(task)


def test_a_task_waits_visibly_for_a_full_quota_and_then_runs_on_its_first_try(stack):
    namespace = stack.team_namespace("analytics")
    # The team's runner already takes this one pod.
    stack.core.create_namespaced_resource_quota(
        namespace, {"metadata": {"name": "full"}, "spec": {"hard": {"pods": "1"}}}
    )
    try:
        counted = lambda: stack.core.read_namespaced_resource_quota("full", namespace).status.used  # noqa: E731
        wait_for("the quota to be counted", counted, 120)
        run = stack.start_dag("pod_waits")
        run.wait_for_task("patient", "queued")
        wait_for("the note", lambda: "The team's quota is full" in run.log("patient"), 120, interval=1)
    finally:
        stack.core.delete_namespaced_resource_quota("full", namespace)
    assert run.wait().task("patient")["try_number"] == 1
