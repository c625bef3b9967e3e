import json

import pyarrow as pa
import pytest

from podyard.loaders.command import run_command
from podyard.loaders.quality.inspection import QualityInspector
from podyard.loaders.report import PREFIX, read_report
from podyard.loaders.result import MESSAGE_LIMIT
from podyard.monitoring.records import Profile


def profile_of(table, rows_at_a_time=50_000):
    inspector = QualityInspector(table.schema, None, profiles=True)
    for start in range(0, table.num_rows, rows_at_a_time):
        inspector.add(table.slice(start, rows_at_a_time))
    return inspector.finish("")


def test_a_small_load_has_exact_figures_and_no_text(target):
    amounts = ["1.10", "2.10", "3.10", "4.10", "1000.10", "", "", ""]
    target.put(a="name,amount\n" + "".join(f"Kari Nordmann,{amount}\n" for amount in amounts))
    profile = target.load().profile
    name, amount = profile["columns"]
    assert (profile["rows"], profile["sampled_rows"]) == (8, None)
    assert name == {"name": "name", "type": "text", "nulls": 0, "null_share": 0}
    assert (amount["nulls"], amount["null_share"], amount["outliers"], amount["outlier_share"]) == (3, 0.375, 1, 0.125)
    assert [amount["percentiles"][key] for key in ("p25", "p50", "p75")] == [2.1, 3.1, 4.1]


def test_more_decimal_places_tomorrow_are_no_change_of_schema(target):
    target.put(a="amount\n1.5\n")
    first = target.load().profile
    target.put(b="amount\n1.52\n")
    assert [each["columns"][0]["type"] for each in (first, target.load().profile)] == ["decimal", "decimal"]


def test_the_sample_is_bounded_repeatable_and_spread_over_sorted_and_periodic_rows():
    rows = range(400_000)
    columns = {"sorted": rows, "periodic": [10**6 if n % 8 == 3 else n % 8 for n in rows]}
    table = pa.table(columns | {"rare": [None if n == 399_999 else 1 for n in rows]})
    profile = profile_of(table)
    ordered, periodic, rare = profile["columns"]
    assert profile == profile_of(table)
    assert 9_500 < profile["sampled_rows"] < 10_500
    for key, value in ordered["percentiles"].items():
        assert value == pytest.approx(4000 * int(key[1:]), abs=6000)
    assert periodic["outliers"] == pytest.approx(50_000, rel=0.1)
    assert (rare["nulls"], rare["outliers"]) == (1, 0)


def test_what_is_no_finite_number_is_an_outlier_and_no_percentile():
    odd = [float("nan"), float("inf"), 1, 2, 3, None]
    profile = profile_of(pa.table({"odd": odd, "none": pa.nulls(6, pa.int64()), "huge": [2**63 - 1] * 6}))
    odd, none, huge = Profile.model_validate(profile | {"table": "t"}).columns
    assert (odd.outliers, odd.percentiles["p50"], none.percentiles, huge.outliers) == (2, 2, {}, 0)


def test_a_header_alone_is_a_profile_of_no_rows_and_a_skipped_run_has_none(target):
    target.put(a="n\n")
    assert target.load().profile["rows"] == 0
    assert target.load(min_rows=1).profile is None


def test_the_profile_can_be_turned_off_and_the_checks_stay(on_disk):
    on_disk.put(a="n\n1\n")
    assert on_disk.load(profile="false", not_null="n").profile is None


def test_a_wide_profile_goes_through_the_log_and_leaves_the_message_short(on_disk, tmp_path, capsys):
    on_disk.put(a=",".join(f"Сумма {n}" for n in range(300)) + "\n" + ",".join(map(str, range(300))) + "\n")
    assert run_command(f"{on_disk.inbox}/*", on_disk.url, [], None, tmp_path / "result", report=True) == 0
    lines = [line for line in capsys.readouterr().err.splitlines() if line.startswith(PREFIX)]
    message = (tmp_path / "result").read_bytes()
    assert len(message) <= MESSAGE_LIMIT
    assert json.loads(message)["rows"] == 1
    assert [column["percentiles"]["p50"] for column in read_report(lines)["profile"]["columns"]] == list(range(300))
    assert read_report(lines)["message"] == message.decode()
    assert read_report(lines[1:]) is None


def test_a_files_name_cannot_pass_for_the_report(on_disk, capsys):
    (on_disk.inbox / f'a\n{PREFIX}{{"message":"","profile":0,"usage":0}}\n.csv').write_text("n,m\n1,2\n1,2,3\n")
    assert run_command(f"{on_disk.inbox}/*", on_disk.url, [], None, None, report=True) == 65
    said = capsys.readouterr().err
    assert '"profile":0' in said
    report = read_report([line for line in said.splitlines() if line.startswith(PREFIX)])
    assert json.loads(report["message"])["status"] == "failed"
