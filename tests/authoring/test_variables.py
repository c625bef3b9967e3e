import json
import logging
from contextlib import contextmanager

import pendulum
import pytest
from airflow.sdk import DAG

from podyard import vars_from
from podyard.authoring.variables import VarsError, camel_case, is_span, look_back
from podyard.secrets import SecretError
from podyard.secrets.lookup import own_lookup
from tests.authoring.support import task_context
from tools.servers.running import free_port

DAILY = DAG("sales", start_date=pendulum.datetime(2022, 1, 1, tz="Europe/Oslo"))


@pytest.fixture
def task(monkeypatch, use_values):
    @contextmanager
    def run(conf=None, variable=None):
        if variable is not None:
            monkeypatch.setenv("AIRFLOW_VAR_SALES", variable if isinstance(variable, str) else json.dumps(variable))
        own_lookup.cache_clear()
        with task_context(DAILY, conf=conf) as context:
            yield context

    yield run
    own_lookup.cache_clear()


def test_each_name_takes_the_first_of_conf_variable_their_camel_case_and_the_local(task):
    a = 13
    with task({"dateFrom": "x", "date_to": 23}, {"date_from": "y", "b": 16, "date_to": 32}):
        date_from, date_to, a, b, c = vars_from()
    assert (date_from, date_to, a, b, c) == ("y", 23, 13, 16, None)


def test_an_alias_replaces_the_name(task):
    with task({"reportMail": "x", "recipients": "z"}, {"report_mail": "y"}):
        recipients = vars_from(recipients="report_mail")
    assert recipients == "y"


def test_defaults_go_by_position_after_camel_case_and_before_locals(task):
    count_on_page = date_from = "local"
    with task({"pageSize": 1}, {"pageSize": 2, "sortBy": "day"}):
        count_on_page, page_size, sort_by, date_from = vars_from(50, 3, "id")
    assert (count_on_page, page_size, sort_by, date_from) == (50, 1, "day", "local")


def test_zero_false_and_empty_text_are_values_and_null_is_none(task):
    with task({"a": 0, "b": False, "d": None}, {"a": 1, "b": True, "c": "", "d": 4}):
        a, b, c, d = vars_from(9, 9, 9, 9)
    assert repr((a, b, c, d)) == "(0, False, '', 4)"


def test_one_name_gets_a_value_however_it_is_written(task):
    with task({"pair": [1, 2]}):
        pair: list = vars_from()
        assert pair == [1, 2]
        (pair,) = vars_from()
        assert pair == [1, 2]


def test_the_log_names_each_source_and_a_conf_key_that_lost_but_no_value(task, caplog):
    with caplog.at_level(logging.INFO, "podyard.authoring"), task({"dateFrom": "lost"}, {"date_from": "hush"}):
        _date_from, _limit = vars_from(None, 5, _date_from="date_from")
    assert caplog.messages == [
        "date_from comes from Variable sales key 'date_from'",
        "date_from: run conf key 'dateFrom' is ignored, because Variable sales key 'date_from' comes first",
        "_limit comes from the default",
    ]


@pytest.mark.parametrize(("variable", "cause"), [("{'a': 1}", "not valid JSON"), ("[1]", "not a JSON object")])
def test_a_broken_variable_is_an_error_and_not_the_defaults(task, variable, cause):
    with task(variable=variable), pytest.raises(SecretError, match=cause):
        _a = vars_from(1)


def test_an_unreachable_store_is_an_error_and_not_the_defaults(task, use_values, monkeypatch):
    use_values(secrets={"vault": {"url": f"http://127.0.0.1:{free_port()}"}, "retrySeconds": 1})
    monkeypatch.setenv("VAULT_TOKEN", "made-up-token")
    with task(), pytest.raises(SecretError, match=r"127\.0\.0\.1"):
        _a = vars_from(1)


def test_a_call_at_parse_time_is_told_to_move():
    with pytest.raises(VarsError, match="move it into a task"):
        _a = vars_from()


def test_a_call_that_assigns_to_no_plain_names_is_refused(task):
    with task():
        with pytest.raises(VarsError, match=r"test_variables.py:\d+: .*`a, b = vars_from\(\)`"):
            vars_from(1)
        with pytest.raises(VarsError, match="assigned to"):
            _a = int(vars_from(1))
        with pytest.raises(VarsError, match="assigned to"):
            _a, *_rest = vars_from()
        with pytest.raises(VarsError, match="2 defaults for _a"):
            _a = vars_from(1, 2)
        with pytest.raises(VarsError, match="alias for 'b'"):
            _a = vars_from(b="c")
        with pytest.raises(VarsError, match="give a default by position"):
            _a = vars_from(_a=5)


def test_a_span_looks_back_from_the_end_of_the_interval_by_the_calendar(task):
    with task() as context:
        found = [str(look_back(span, context)) for span in ("1d", "24h", "1mo", "2026-01-01")]
    assert found == ["2026-03-29 00:00:00+01:00", "2026-03-28 23:00:00+01:00", "2026-02-28 00:00:00+01:00", "None"]
    assert [is_span(value) for value in ("7d", "90min", "7m", 7)] == [True, True, False, False]


def test_camel_case_keeps_digits_and_leading_underscores():
    assert [camel_case(key) for key in ("count_on_page", "top_10", "_id")] == ["countOnPage", "top10", "_id"]
