"""Checks and profiles through the operators, run as `podyard run` runs them."""

import re
from pathlib import Path

import pytest
from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowFailException

from podyard import monitoring
from podyard.monitoring.records import Profile
from podyard.operators import CsvLoader, TableCheck, Var
from tests.operators.task_try import Try

MANUAL = Path(__file__).parents[2] / "docs/data-quality.md"


@pytest.fixture(autouse=True)
def dag(tmp_path, monkeypatch):
    monkeypatch.setenv("PODYARD_LOCAL", "1")
    monkeypatch.setattr(monitoring, "attached_profiles", [])
    monkeypatch.setattr(monitoring, "attached_usage", {})
    (tmp_path / "a.csv").write_text("id,day\n1,2026-01-19\n2,2026-01-20\n2,\n")
    with DAG("shop") as dag:
        dag.fileloc = str(tmp_path / "dag.py")
        yield dag


@pytest.fixture
def lake(tmp_path):
    return str(tmp_path / "lake")


def test_a_backfill_is_fresh_and_attaches_its_profile_and_a_run_with_nothing_new_attaches_none(lake):
    checks = {"max_age": {"day": "1d"}, "max": {"day": "{{ ds }}"}}
    load = CsvLoader(task_id="load", path="a.csv", destination=lake, checks=checks)
    first = Try(load)
    assert "profile" not in first.run()
    assert Try(load).run()["status"] == "already_loaded"
    [profile] = map(Profile.model_validate, monitoring.attached_profiles)
    assert (profile.table, profile.rows, [column.nulls for column in profile.columns]) == (lake, 3, [0, 1])
    assert monitoring.attached_usage["cpu_seconds"] > 0
    assert "percentiles" not in first.log.text


def test_a_table_check_passes_or_fails_for_good_and_is_no_outlet(lake):
    Try(CsvLoader(task_id="load", path="a.csv", destination=lake, profile=False)).run()
    passing = TableCheck(task_id="passing", destination=lake, checks={"min_rows": 3})
    assert (Try(passing).run()["status"], passing.outlets) == ("checked", [])
    with pytest.raises(AirflowFailException, match="unique: 'id' repeats an earlier value in 1 of 3"):
        Try(TableCheck(task_id="failing", destination=lake, checks={"unique": "id"})).run()
    assert [profile["rows"] for profile in monitoring.attached_profiles] == [3, 3]


@pytest.mark.parametrize(
    ("checks", "message"),
    [
        ({"notnull": ["id"]}, "checks.notnull: no such option"),
        ({"min": {"a": "zero", "b": "{{ ds }}"}}, "checks.min.a: must be a number"),
        ({"max_age": {"day": "2 fortnights"}}, "checks.max_age.day: must be a span"),
        ({"min_rows": 2, "max_rows": 1}, "min_rows is above max_rows"),
    ],
)
def test_a_wrong_literal_fails_when_the_dag_is_parsed(lake, checks, message):
    with pytest.raises(ValueError, match=message):
        CsvLoader(task_id="load", path="a.csv", destination=lake, checks=checks)
    with pytest.raises(ValueError, match=message):
        TableCheck.partial(task_id="check", destination=lake, checks=checks)


def test_what_is_known_only_later_is_accepted_and_what_cannot_work_is_not(lake):
    TableCheck(task_id="later", destination=lake, checks={"min_rows": Var("rows"), "unique": [["a", Var("key")]]})
    TableCheck.partial(task_id="each", destination_conn_id="warehouse").expand(table=["a", "b"])
    CsvLoader.split(2, task_id="rowwise", path="*.csv", destination=lake, checks={"not_null": "id"})
    with pytest.raises(ValueError, match="sees only its own rows"):
        CsvLoader.split(2, task_id="split", path="*.csv", destination=lake, checks={"unique": "id"})
    with pytest.raises(ValueError, match="encoding is for a load"):
        TableCheck(task_id="check", destination=lake, encoding="cp1251")


def test_the_manuals_dag_is_accepted(dag):
    exec(re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1], {})
    assert dag.get_task("check").upstream_task_ids == {"load"}
