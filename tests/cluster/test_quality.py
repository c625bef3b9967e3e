"""Checks and profiles, from a loader's pod to the try's record."""

import uuid

import pytest

from podyard.loaders.report import PREFIX
from tools.stack.shell import wait_for

DAG_ID = "data_engineering__quality__checked"
TABLES = {name: f"{name}_{uuid.uuid4().hex[:8]}" for name in ("stopped", "wide")}
WIDTH = 400


@pytest.fixture(scope="module")
def run(stack):
    columns = ", ".join(f"{number} AS c{number}" for number in range(WIDTH))
    stack.warehouse(f"CREATE TABLE {TABLES['wide']} AS SELECT {columns}, now() AS at")
    yield stack.run_dag(DAG_ID, TABLES, expect="failed")
    stack.warehouse(f"DROP TABLE {TABLES['wide']}")


def profile(stack, run, task):
    def sent():
        reply = stack.airflow.http.get(f"{stack.url}/podyard/monitoring/records?dag={DAG_ID}&task={task}")
        return [p for each in reply.raise_for_status().json() if each["run_id"] == run.run_id for p in each["profiles"]]

    [found] = wait_for(f"the profile of {task}", sent, interval=2)
    return found


def test_a_failed_check_is_not_retried_loads_nothing_and_leaves_its_profile(stack, run):
    assert (run.task("stopped")["state"], run.task("stopped")["try_number"]) == ("failed", 1)
    assert "repeats an earlier value in 1 of 2" in run.log("stopped")
    assert PREFIX not in run.log("stopped")
    assert stack.warehouse("SELECT to_regclass(%s)::text", TABLES["stopped"]) == [(None,)]
    assert [column["nulls"] for column in profile(stack, run, "stopped")["columns"]] == [0, 1]


def test_the_profile_of_a_wide_table_reaches_the_record_though_the_log_is_not_shown(stack, run):
    assert run.states()["wide"] == "success", run.report()
    assert run.xcom("wide")["rows"] == 1
    found = profile(stack, run, "wide")
    assert found["table"] == f"warehouse/{TABLES['wide']}"
    assert [column["percentiles"]["p50"] for column in found["columns"][:WIDTH]] == list(range(WIDTH))
