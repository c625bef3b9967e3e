import json
import uuid
from datetime import UTC, datetime
from unittest.mock import MagicMock

import httpx
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import podyard.settings
from podyard.api_server.monitoring import reconciler
from podyard.api_server.monitoring.reconciler import Reconciler, _id_of
from podyard.compat.try_history import Try
from podyard.hub.records import routes
from tests.monitoring.samples import record

QUEUED = datetime(2026, 1, 1, tzinfo=UTC)
FAILED = Try(uuid.uuid4(), "dag", "task", "run", -1, None, uuid.uuid4(), 1, "failed", "", QUEUED, None, QUEUED)


def test_an_alert_has_the_id_that_release_0_1_0_gave_it_so_an_upgrade_does_not_send_it_again():
    assert str(_id_of(FAILED)) == "925f688c-101b-5943-9218-a3428ac84f1b"


def test_iterations_that_were_never_queued_have_different_alerts():
    assert len({_id_of(FAILED._replace(queued=None, iteration=number)) for number in (1, 2)}) == 2


def failure(team, **fields):
    return FAILED._replace(dag_id=team, run_id=uuid.uuid4().hex, ended=datetime.now(UTC))._replace(**fields)


@pytest.fixture
def airflow(hub, monkeypatch):
    """A stand-in for Airflow's database, in which each team has one DAG with the team's name. The hub is real."""
    hub.call_as(None)
    teams = [{"name": name, "alerts": {"emails": ["team@company.example"]}} for name in ("first", "second")]
    wanted, database = podyard.settings.Settings(teams=teams), MagicMock(alerted=[])
    monkeypatch.setattr(podyard.settings, "current", lambda: wanted)
    for name in ("try_history", "ownership", "executor_callbacks", "create_session"):
        monkeypatch.setattr(reconciler, name, database)
    database.return_value.__exit__.return_value = False
    database.teams_by_name.return_value = {"first": "first", "second": "second"}
    database.failure_reason.return_value, database.mail_recipients.return_value = "", None

    def queue_once(_session, _id, _function, arguments, *, run_id, **_):
        # PostgreSQL refuses this character in JSON.
        assert "\\u0000" not in json.dumps(arguments)
        database.alerted.append(run_id)

    database.queue_once = queue_once
    return database


TEXTS = st.text(max_size=5) | st.sampled_from(["", "\0", "\ud800", "x" * 300])
NUMBERS = st.integers(-1, 3) | st.sampled_from([2**63 - 1, 2**63, 1e-320, 1e308, float("inf"), float("nan")])
COUNTS = st.sampled_from([0, 1, 1000, 2**63 - 1])
DATES = st.datetimes(timezones=st.just(UTC))
COLUMNS = st.fixed_dictionaries(
    {"name": st.sampled_from("ab"), "type": TEXTS, "nulls": COUNTS},
    optional={"percentiles": st.dictionaries(st.just("p50"), NUMBERS)},
)
PROFILES = st.fixed_dictionaries({"table": st.just("t"), "rows": COUNTS, "columns": st.lists(COLUMNS, max_size=2)})
RECORD_FIELDS = st.fixed_dictionaries(
    {"profiles": st.lists(PROFILES, max_size=2)},
    optional=dict.fromkeys(["ended", "seconds", "iteration"], NUMBERS) | {"run_id": TEXTS, "from_task": st.booleans()},
)
TRY_FIELDS = st.fixed_dictionaries(
    {},
    optional={"started": DATES, "ended": DATES, "task_id": TEXTS, "operator": TEXTS, "iteration": st.integers(-1, 1)},
)


@settings(max_examples=30, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(RECORD_FIELDS, max_size=3), TRY_FIELDS, TEXTS | st.lists(TEXTS | NUMBERS, max_size=2))
@example([], {"task_id": ""}, None)
@example([], {"task_id": "\0"}, None)
def test_nothing_that_a_team_controls_raises_or_keeps_another_try_from_its_alert(airflow, hub, sent, fields, emails):
    unusual, same_team, other_team = failure("first", **fields), failure("first"), failure("second")
    with hub.connect() as http:
        for each in sent:
            body = json.dumps(record(dag_id="first", run_id=unusual.run_id).model_dump() | each)
            assert http.post("/records/first", content=body).status_code in (200, 422)
        airflow.ended_since.return_value = [unusual, same_team, other_team]
        airflow.mail_recipients.side_effect = lambda _, failed: emails if failed is unusual else None
        Reconciler().reconcile()
        assert {same_team.run_id, other_team.run_id} <= set(airflow.alerted)
        for path in ("/records/first?dag=first&task=task", "/records/first/tasks", "/records/first/totals", "/status"):
            assert http.get(path).is_success


def test_a_team_whose_records_the_hub_fails_on_delays_no_other_and_is_alerted_later(airflow, monkeypatch):
    airflow.ended_since.return_value = first, second = failure("first"), failure("second")
    add = routes.store().add
    with monkeypatch.context() as patch:
        patch.setattr(routes.store(), "add", lambda team, records: add(team, records) if team == "second" else 1 / 0)
        (loop := Reconciler()).reconcile()
    assert airflow.alerted == [second.run_id]
    airflow.ended_since.return_value = []
    loop.reconcile()
    assert airflow.alerted == [second.run_id, first.run_id]


def test_no_try_is_lost_while_the_hub_is_down_and_a_backlog_delays_no_other_team(airflow, hub, monkeypatch):
    monkeypatch.setattr(reconciler, "BATCH", 1)
    airflow.ended_since.return_value = tries = [failure("first"), failure("first"), failure("second")]
    hub.stop()
    try:
        with pytest.raises(httpx.ConnectError):
            (loop := Reconciler()).reconcile()
    finally:
        hub.start()
    assert loop.reconcile() and tries[2].run_id in airflow.alerted
    assert not loop.reconcile()
    assert sorted(airflow.alerted) == sorted(each.run_id for each in tries)
