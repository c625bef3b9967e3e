"""What a real task process does with output that is too large, is not valid text or holds a secret."""

import pytest

from tests.secrets.supervised import ROOT, run_tasks, with_podyard

DAG_FILE = ROOT / "tests/secrets/dags/data_engineering/chain/unusual.py"
TASKS = ["raises_surrogate", "renders_secrets", "returns_too_much", "prints_too_much", "prints_at_its_end"]


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    return run_tasks(tmp_path_factory.mktemp("unusual"), DAG_FILE, "unusual", TASKS, with_podyard())


def test_an_xcom_past_the_limit_fails_its_task_with_the_size(outcome):
    assert (outcome.states["returns_too_much"], "returns_too_much" in outcome.xcoms) == ("failed", False)
    assert "takes 66.0 MiB as JSON, and the limit is 64 MiB" in outcome.logs["returns_too_much"]


@pytest.mark.parametrize("task", ["returns_too_much", "prints_too_much"])
def test_a_long_message_is_masked_and_cut_with_a_notice(outcome, task):
    log = outcome.logs[task]
    assert ("Podyard cut this text" in log, "hidden" in log, len(log) < 1_100_000) == (True, False, True)


@pytest.mark.compat("task_output")
def test_the_last_printed_lines_come_before_the_group_that_the_ui_collapses(outcome):
    log = outcome.logs["prints_at_its_end"]
    assert log.index('"line 2999"') < log.index("::group::Post Execute")
    assert outcome.xcoms["prints_at_its_end"] == "make_line_reader"


@pytest.mark.compat("rendered_fields", "task_process")
def test_a_short_key_or_nested_secret_is_in_no_version_of_the_rendered_fields(outcome):
    masked = {"short": "pin ***", "***": 1, "deep": [[[[[[[{"***": "***"}]]]]]]]}
    assert [fields["op_args"] for fields in outcome.ever_rendered if fields["op_args"]] == [[masked]]
    assert outcome.states["renders_secrets"] == "success"


def test_an_exception_with_a_lone_surrogate_fails_its_task_with_its_traceback(outcome):
    assert outcome.states["raises_surrogate"] == "failed"
    for text in (r"bad name \\udcff.csv", r"cause \\ud800", '"name":"raises_surrogate"'):
        assert text in outcome.logs["raises_surrogate"]
