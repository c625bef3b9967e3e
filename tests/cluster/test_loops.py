"""Task loops in pods and on the runner, under the policies."""

import uuid

import pytest

from tools.stack.shell import wait_for

TABLE = f"loops_{uuid.uuid4().hex[:8]}"
OF_THE_RUN = "dag_id=loop_of_pods,kubernetes_pod_operator=True"


@pytest.fixture(scope="module")
def runs(stack):
    """The runs by the name of their loop."""
    started = {name: stack.start_dag(f"loop_of_{name}", {"table": TABLE}) for name in ("python", "pods")}
    yield {name: run.wait() for name, run in started.items()}
    stack.warehouse(f"DROP TABLE IF EXISTS {TABLE}")
    stack.core.delete_collection_namespaced_pod(stack.team_namespace("data_engineering"), label_selector=OF_THE_RUN)


def iterations(run, task_id):
    return sorted((task for task in run.tasks() if task["task_id"] == task_id), key=lambda task: task["region_index"])


def of_iteration(run, task, resource, **parameters):
    region = {name: task[name] for name in ("region_id", "region_index")}
    return run.airflow.get(f"{run.path}/taskInstances/{task['task_id']}/{resource}", **region, **parameters)


def results(run, task_id):
    return [of_iteration(run, task, "xcomEntries/return_value")["value"] for task in iterations(run, task_id)]


@pytest.mark.parametrize(("task_id", "host"), [("python.light", "podyard-runner-"), ("python.heavy", "loop-of-python")])
def test_each_iteration_runs_where_the_policies_send_it_and_within_their_limits(runs, task_id, host):
    run = runs["python"]
    seen = [(each["index"], each["host"][: len(host)], each["hours"], each["team"]) for each in results(run, task_id)]
    assert seen == [(index, host, 24, "data_engineering") for index in (1, 2)]


def test_a_gate_gets_a_pod_only_if_it_runs_the_authors_code(runs):
    executors = {task["task_id"]: task["executor"] for run in runs.values() for task in run.tasks()}
    assert (executors["python.enough"], executors["pods.__loop_gate"]) == (None, "runner")


@pytest.mark.parametrize("task_id", ["python.light", "python.heavy", "pods.echo"])
def test_each_iteration_has_a_log_of_its_own(runs, task_id):
    run = runs[task_id.partition(".")[0]]

    def lines(task):
        events = (entry["event"] for entry in of_iteration(run, task, "logs/1")["content"])
        return [event.removeprefix("[base] ") for event in events if event.endswith(f" of {task_id}")]

    logs = [wait_for("the log", lambda task=task: lines(task), 240) for task in iterations(run, task_id)]
    assert logs == [[f"iteration {index} of {task_id}"] for index in (1, 2)]


def test_an_operators_pod_is_labelled_with_its_iteration(stack, runs):
    pods = stack.core.list_namespaced_pod(stack.team_namespace("data_engineering"), label_selector=OF_THE_RUN).items
    kept = [pod.metadata.labels for pod in pods if pod.metadata.labels["task_id"] == "pods.echo"]
    assert sorted(labels["podyard/iteration"] for labels in kept) == ["1", "2"]


def test_an_iterations_load_does_not_replace_the_one_before(stack, runs):
    first, second = (result["rows"] for result in results(runs["pods"], "pods.load"))
    assert first == second > 0
    assert stack.warehouse(f"SELECT count(*) FROM {TABLE} GROUP BY _load_id") == [(first,), (second,)]
