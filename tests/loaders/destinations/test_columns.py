import json
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from podyard.loaders.errors import TerminalError


def test_new_columns_are_added_and_reported_and_missing_ones_are_null(any_target):
    any_target.put(a="id,name\n1,Ola\n")
    assert any_target.load().added_columns == []
    any_target.put(b="Город,ID\nТверь,2\n")
    assert any_target.load().added_columns == ["Город"]
    any_target.put(c="id\n3\n")
    any_target.load()
    assert any_target.rows() == [(1, "Ola", None), (2, None, "Тверь"), (3, None, None)]


def test_later_files_may_bring_more_or_fewer_decimal_places(target):
    amounts = ["1.50", "2.12345", "99999999999999999999.1", "4"]
    for number, amount in enumerate(amounts):
        target.put(**{f"f{number}": f"amount\n{amount}\n"})
        target.load()
    assert target.column("amount") == sorted(map(Decimal, amounts))


def test_an_integer_column_can_be_declared_decimal(target):
    target.put(a="amount\n9223372036854775807\n")
    target.load()
    target.put(b="amount\n5.25\n")
    assert target.load(columns={"amount": "decimal"}).widened_columns == ["amount"]
    assert target.column("amount") == [Decimal("5.25"), 2**63 - 1]


def test_the_destinations_type_wins_over_what_a_later_file_looks_like(target):
    target.put(a="code\n007\n")
    target.load()
    target.put(b="code\n12\n")
    target.load()
    assert target.column("code") == ["007", "12"]


@pytest.mark.parametrize(
    ("first", "second", "declared"),
    [("1.25", "2", "float"), ("1", "x", "text"), ("x", "1", "integer"), ("2024-01-31 10:00", "2024-01-31", "date")],
)
def test_a_lossy_type_change_is_refused(target, first, second, declared):
    target.put(a=f"value\n{first}\n")
    target.load()
    stored = target.contents()
    target.put(b=f"value\n{second}\n")
    with pytest.raises(TerminalError, match=f"'value'.*{declared}"):
        target.load(columns={"value": declared})
    assert target.contents() == stored


def test_a_first_file_without_rows_makes_the_columns_but_settles_no_types(target):
    target.put(a="id,amount\n")
    assert (target.load().status, target.rows()) == ("loaded", [])
    target.put(b="ID,Amount\n1,2.50\n")
    target.load()
    assert [(record["id"], record["amount"]) for record in target.records()] == [(1, Decimal("2.50"))]


@pytest.mark.parametrize(
    ("text", "value"), [("2.50", Decimal("2.50")), ("2024-01-31", date(2024, 1, 31)), ("9:30", time(9, 30))]
)
def test_a_column_that_has_been_empty_takes_the_type_of_its_first_values(target, text, value):
    for number, cell in enumerate(["", "", text, ""]):
        target.put(**{f"f{number}": f"id,late\n{number},{cell}\n"})
        assert target.load().widened_columns == (["late"] if cell else [])
    assert target.rows() == [(0, None), (1, None), (2, value), (3, None)]
    if target.destination["kind"] == "parquet":
        assert len({pq.read_schema(part).field("late").type for part in Path(target.url).glob("*.parquet")}) == 1


@pytest.mark.parametrize(("first", "declared"), [("x", {}), ("", {"code": "text"})])
def test_a_column_that_held_text_or_was_declared_as_text_stays_text(target, first, declared):
    target.put(a=f"id,code\n1,{first}\n", b="id,code\n2,\n", c="id,code\n3,5\n")
    target.load("a.csv", columns=declared)
    target.load("b.csv")
    assert target.load("c.csv").schema["code"] == "text"


def test_replacing_with_no_rows_empties_the_destination(target):
    target.put(a="id\n1\n")
    target.load()
    target.put(a="id\n")
    target.load(mode="replace")
    assert target.rows() == []


def test_names_and_values_never_become_sql_or_a_path(target, tmp_path):
    texts = ['x"); DROP TABLE things; --', "../../escape", "a'b\\", "$1 %s {0}", "a.b", "select", "\\.", "\\N"]
    quoted = ",".join('"' + text.replace('"', '""') + '"' for text in texts)
    file = target.inbox / "'; DELETE FROM things; -- $1 \\ \"%2F..csv"
    for rows in (1, 2):
        file.write_text(f"{quoted}\n" * (1 + rows))
        target.load(on_change="replace", header_line=1)
    assert [{name: record[name] for name in texts} for record in target.records()] == [{t: t for t in texts}] * 2
    assert {path.name for path in tmp_path.iterdir()} <= {"inbox", "data set"}


def test_an_input_cannot_pose_as_bookkeeping(target):
    target.put(a="n,_Load_Id\n1,x\n")
    with pytest.raises(TerminalError, match="_Load_Id"):
        target.load()


def test_rejected_rows_are_committed_with_the_rest(target, tmp_path):
    target.put(a="n,note\n1,a\nтри,b\n")
    result = target.load(columns={"n": "integer"}, max_rejects=1, rejects_file=str(tmp_path / "rejects.jsonl"))
    assert (result.rows, result.rejected_rows, target.rows()) == (1, 1, [(1, "a")])
    reject = json.loads((tmp_path / "rejects.jsonl").read_text())
    assert (reject["line"], reject["column"]) == (3, "n")
    if target.destination["kind"] == "postgres":
        assert target.sql(f"SELECT load_id, reject FROM {result.rejects}") == [(result.load_id, reject)]
    else:
        assert json.loads((tmp_path / result.rejects).read_text()) == reject


def _column(values, kind):
    return st.tuples(st.lists(st.none() | values, min_size=8, max_size=8), st.just(kind))


def _decimals(scale):
    whole = st.builds(lambda digits, zeros: digits * 10**zeros, st.integers(-99999, 99999), st.integers(0, 33))
    units = st.integers(1 - 10**38, 10**38 - 1) | whole
    return _column(units.map(lambda units: Decimal(f"{units}e-{scale}")), pa.decimal128(38, scale))


@settings(max_examples=25, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    st.tuples(
        _column(st.integers(-(2**63), 2**63 - 1), pa.int64()),
        *[st.integers(0, 38).flatmap(_decimals)] * 4,
        _column(st.floats(allow_nan=False), pa.float64()),
        _column(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1), pa.string()),
        _column(st.booleans(), pa.bool_()),
        _column(st.binary(), pa.binary()),
        _column(st.dates(date.min, date.max), pa.date32()),
        _column(st.times(time.min, time.max), pa.time64("us")),
        _column(st.datetimes(), pa.timestamp("us")),
        _column(st.datetimes(datetime(1900, 1, 1), timezones=st.just(UTC)), pa.timestamp("us", "UTC")),
    )
)
def test_every_value_of_every_type_comes_back_as_it_went_in(target, columns):
    table = pa.table({f"c{n}": pa.array(values, kind) for n, (values, kind) in enumerate(columns)})
    pq.write_table(table, target.inbox / "a.parquet")
    fresh = f"t{(target.inbox / 'a.parquet').stat().st_mtime_ns}"
    target.table, target.url = fresh, target.url if "://" in target.url else str(target.inbox.parent / fresh)
    target.load()
    assert [{name: record[name] for name in table.column_names} for record in target.records()] == table.to_pylist()
