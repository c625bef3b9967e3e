"""Task loops in pods and on the runner, under the policies."""

import uuid

import pytest

from tests.stack.shell import wait_for

TABLE = f"loops_{uuid.uuid4().hex[:8]}"
OF_THE_RUN = "dag_id=loops,kubernetes_pod_operator=True"


@pytest.fixture(scope="module")
def run(stack):
    yield stack.run_dag("loops", {"table": TABLE})
    stack.warehouse(f"DROP TABLE IF EXISTS {TABLE}")
    stack.core.delete_collection_namespaced_pod(stack.team_namespace("data_engineering"), label_selector=OF_THE_RUN)


def iterations(run, task_id):
    return sorted((task for task in run.tasks() if task["task_id"] == task_id), key=lambda task: task["region_index"])


def of_iteration(run, task, resource, **parameters):
    region = {name: task[name] for name in ("region_id", "region_index")}
    return run.airflow.get(f"{run.path}/taskInstances/{task['task_id']}/{resource}", **region, **parameters)


def results(run, task_id):
    return [of_iteration(run, task, "xcomEntries/return_value")["value"] for task in iterations(run, task_id)]


@pytest.mark.parametrize(("task_id", "host"), [("python.light", "podyard-runner-"), ("python.heavy", "loops-python")])
def test_each_iteration_runs_where_the_policies_send_it_and_within_their_limits(run, task_id, host):
    seen = [(each["index"], each["host"][: len(host)], each["hours"], each["team"]) for each in results(run, task_id)]
    assert seen == [(index, host, 24, "data_engineering") for index in (1, 2)]


def test_a_gate_gets_a_pod_only_if_it_runs_the_authors_code(run):
    executors = {task["task_id"]: task["executor"] for task in run.tasks()}
    assert (executors["python.enough"], executors["pods.__loop_gate"]) == (None, "runner")


@pytest.mark.parametrize("task_id", ["python.light", "python.heavy", "pods.echo"])
def test_each_iteration_has_a_log_of_its_own(run, task_id):
    def lines(task):
        events = (entry["event"] for entry in of_iteration(run, task, "logs/1")["content"])
        return [event.removeprefix("[base] ") for event in events if event.endswith(f" of {task_id}")]

    logs = [wait_for("the log", lambda task=task: lines(task), 30) for task in iterations(run, task_id)]
    assert logs == [[f"iteration {index} of {task_id}"] for index in (1, 2)]


def test_an_operators_pod_is_labelled_with_its_iteration(stack, run):
    pods = stack.core.list_namespaced_pod(stack.team_namespace("data_engineering"), label_selector=OF_THE_RUN).items
    kept = [pod.metadata.labels for pod in pods if pod.metadata.labels["task_id"] == "pods.echo"]
    assert sorted(labels["podyard/iteration"] for labels in kept) == ["1", "2"]


def test_an_iterations_load_does_not_replace_the_one_before(stack, run):
    first, second = (result["rows"] for result in results(run, "pods.load"))
    assert first == second > 0
    assert stack.warehouse(f"SELECT count(*) FROM {TABLE} GROUP BY _load_id") == [(first,), (second,)]
