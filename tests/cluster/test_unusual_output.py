"""Output that is very long, is not valid text or holds a secret, from tasks on the runner."""

import pytest


@pytest.fixture(scope="module")
def run(stack):
    return stack.run_dag("spine_unusual", expect="failed")


@pytest.mark.compat("task_output")
def test_a_printed_line_of_50_mb_is_cut_with_a_notice(run):
    assert run.xcom("prints_50_mb") == "make_line_reader"
    log = run.log("prints_50_mb")
    assert ("cut this text of 50,000,000 characters" in log, len(log) < 1_100_000) == (True, True)


def test_an_exception_with_a_lone_surrogate_has_its_traceback_in_the_log(run):
    assert r"bad name \\udcff.csv" in run.log("raises_surrogate")


def test_a_short_secret_and_one_in_a_key_are_masked_in_the_stored_fields(run):
    task = run.task("renders_secrets")
    assert (task["state"], task["rendered_fields"]["op_args"]) == ("success", [{"short": "pin ***", "***": 1}])


def test_a_task_that_names_no_pool_uses_that_of_its_team(run):
    assert {task["pool"] for task in run.tasks()} == {"default_pool_data_engineering"}
