"""The three-team example in dags/, and what only a scheduler can show of make_pipeline."""

import json
import uuid
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tools.stack.demo import flow
from tools.stack.shell import wait_for

OSLO = ZoneInfo("Europe/Oslo")
TRAIN, PUBLISH = flow.STARTED_BY_ORDERS
SUMMARY, AUDIT, *SHOPS = flow.READERS
ORDERS_OF_DAY = "FROM orders WHERE (placed_at AT TIME ZONE 'Europe/Oslo')::date = %s"

FIXABLE_DAG = """
from airflow.sdk import task
from podyard import make_pipeline, vars_from

def pipeline(context):
    @task(queue="runner", retries=0)
    def work(data_interval_start=None, data_interval_end=None):
        assert %s
        date_from, date_to, limit = vars_from(None, None, 5)
        return [date_from, date_to, limit, str(data_interval_start), str(data_interval_end)]

    work()

make_pipeline(pipeline)
"""


@pytest.fixture(scope="module")
def runs(stack):
    return flow.run_schedules(stack)


@pytest.fixture(scope="module")
def day(stack, runs):
    """The day that the scheduled runs cover."""
    run = stack.airflow.get(runs[flow.ORDERS].path)
    start, end = (datetime.fromisoformat(run[f"data_interval_{edge}"]).astimezone(OSLO) for edge in ("start", "end"))
    assert (start.hour, end.hour, (end.date() - start.date()).days) == (0, 0, 1)
    assert datetime.fromisoformat(run["run_after"]) == end
    return start.date()


def test_an_asset_and_then_a_trigger_carry_the_day_across_three_teams(stack, runs, day):
    assert stack.warehouse("SELECT amount FROM forecasts WHERE day = %s", day) == [(20,)]


def test_the_branch_takes_the_virtualenv_task(runs):
    states = runs[TRAIN].states()
    assert (states["model.fit"], states["model.too_few"], states["publish"]) == ("success", "skipped", "success")


def test_the_summary_is_mailed_after_a_sensor_on_another_teams_task(stack, runs, day):
    [(oslo,)] = stack.warehouse(f"SELECT sum(amount) {ORDERS_OF_DAY} AND shop = 'oslo'", day)
    mail = next(mail for mail in stack.mails() if mail["Subject"] == f"Orders of {day}")
    assert f"<td>oslo</td><td>{oslo}</td>" in mail.get_body().get_content()
    assert runs[SUMMARY].task("totals")["pool"] == "warehouse"


def test_the_flag_starts_the_audit_and_the_one_failed_task_does_not_run(stack, runs, day):
    assert [(runs[AUDIT].xcom("count_orders"),)] == stack.warehouse(f"SELECT count(*) {ORDERS_OF_DAY}", day)
    assert runs[AUDIT].states()["distrust_model"] == "skipped"


def test_run_conf_changes_one_manual_run_and_the_one_failed_task_runs(stack, runs, day):
    run = stack.run_dag(AUDIT, {"fewestOrders": 1000}, expect="failed")
    assert "fewest_orders comes from run conf key 'fewestOrders'" in run.log("count_orders")
    assert f"do not trust the forecast from {day}" in run.log("distrust_model")


@pytest.mark.parametrize(("dag_id", "shop"), list(zip(SHOPS, ["bergen", "oslo"], strict=True)))
def test_each_generated_dag_totals_its_shop_at_the_agreed_time(stack, runs, day, dag_id, shop):
    if not (run := runs.get(dag_id)):
        # Before six, the latest report is for the day before, so that day needs orders too.
        day -= timedelta(days=1)
        stack.warehouse("INSERT INTO orders VALUES (%s::date + time '12:00', %s, 1) RETURNING 1", day, shop)
        run = stack.run_dag(dag_id)
    assert [(run.xcom("total"),)] == stack.warehouse(f"SELECT sum(amount) {ORDERS_OF_DAY} AND shop = %s", day, shop)


def test_a_backfill_of_the_short_day_hands_its_interval_to_the_asset_run(stack, runs):
    short = "2025-03-30"
    stack.warehouse("DELETE FROM forecasts WHERE day = %s RETURNING 1", short)
    span = {"from_date": f"{short}T00:00:00+01:00", "to_date": f"{short}T23:00:00+02:00"}
    stack.airflow.post("/backfills", dag_id=flow.ORDERS, reprocess_behavior="completed", **span)
    with stack.diagnosing():
        wait_for("the forecast", lambda: stack.warehouse("SELECT 1 FROM forecasts WHERE day = %s", short), 280, 2)
    assert stack.warehouse(f"SELECT count(*) {ORDERS_OF_DAY}", short) == [(2 * 23,)]


def test_a_cleared_run_uses_the_fixed_code_with_its_conf_and_its_interval(stack):
    name = f"run_{uuid.uuid4().hex[:8]}"
    file, dag_id = f"analytics/mended/{name}.py", f"analytics__mended__{name}"
    stack.put_secret(f"variables/analytics/{dag_id}", value=json.dumps({"date_from": "y", "date_to": 32}))
    try:
        stack.push_dags({file: FIXABLE_DAG % False})
        assert stack.airflow.wait_for_dag(dag_id)["is_paused"]
        conf = {"dateFrom": "x", "date_to": 23}
        failed = stack.run_dag(dag_id, conf, expect="failed", run_after="2026-02-03T10:00:00Z")
        stack.push_dags({file: FIXABLE_DAG % True})
        stack.airflow.post(f"{failed.path}/clear", dry_run=False)
        result = failed.wait().xcom("work")
    finally:
        stack.push_dags({file: None}, wait=False)
    assert result == ["y", 23, 5, "2026-02-02 00:00:00+00:00", "2026-02-03 00:00:00+00:00"]
