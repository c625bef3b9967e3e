import random
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from podyard.loaders.errors import CheckError, TerminalError
from podyard.loaders.quality import duplicate_keys
from podyard.loaders.quality.stored_tables import check_table

ROWS = """id,shop,amount,day,at,utc,empty
1,Bodø,0.10,2026-01-10,2026-01-10 23:30:00,2026-01-10T23:30:00Z,
2,Bodø,-5.00,2026-01-11,2026-01-11 08:00:00,2026-01-11T08:00:00Z,
2,,9007199254740993.01,2026-01-12,2026-01-12 18:00:00,2026-01-12T18:00:00Z,
3,,,2026-01-12,2026-01-12 18:00:00,2026-01-12T18:00:00Z,
"""
VERDICTS = [
    ({"not_null": ["ID", "day"]}, None),
    ({"not_null": "shop"}, "not_null: 'shop' is null in 2 of 4 row"),
    ({"unique": ["amount", ["id", "day"], ["shop", "day"], "empty"]}, None),
    ({"unique": "id"}, "unique: 'id' repeats an earlier value in 1 of 4 row"),
    ({"unique": [["day", "utc"]]}, "unique: 'day', 'utc' repeats an earlier value in 1 of"),
    ({"min": {"amount": -5, "id": 0.5, "empty": 1}, "max": {"amount": "9007199254740993.01", "id": "1e40"}}, None),
    ({"max": {"amount": "9007199254740993.009"}}, "max: 'amount' is above 9007199254740993.009 in 1 of 4"),
    ({"min": {"id": 2.5}}, "min: 'id' is below 2.5 in 3 of 4"),
    ({"min": {"day": "2026-01-10", "at": "2026-01-10"}, "max": {"at": "2026-01-12", "day": "2026-01-12"}}, None),
    ({"max": {"at": "2026-01-12T17:59:59.999999"}}, "max: 'at' is above .* in 2 of 4"),
    ({"max": {"utc": "2026-01-12T20:00+03:00"}}, "max: 'utc' is above .* in 2 of 4"),
    ({"min_rows": 4, "max_rows": 4}, None),
    ({"min_rows": 5}, r"min_rows: 4 row\(s\), fewer than 5"),
    ({"max_rows": 0}, r"max_rows: 4 row\(s\), more than 0"),
    ({"max_age": {"day": "1d", "at": "6h", "utc": timedelta(hours=3)}, "as_of": "2026-01-13T00:00+03:00"}, None),
    ({"max_age": {"at": "5h"}, "as_of": "2026-01-13T00:00+03:00"}, "max_age: 'at' is within 5h .* in 0 of 4"),
    ({"max_age": {"day": "1d"}, "as_of": "2026-01-14T00:00Z"}, "max_age: 'day' .* the newest is from 2026-01-12"),
    ({"max_age": {"empty": "1w"}}, "max_age: 'empty'"),
    ({"not_null": "amount", "min": {"amount": 0}}, "failed 2 check.*not_null: 'amount'.*min: 'amount'"),
]


@pytest.mark.parametrize(("checks", "failure"), VERDICTS, ids=str)
def test_a_load_and_a_stored_table_get_the_same_verdict(target, checks, failure):
    target.put(a=ROWS)
    spec = target.spec(checks=checks)
    if failure is None:
        loaded = target.load(checks=checks)
        assert check_table(spec.destination, spec.checks).profile == loaded.profile
        return
    with pytest.raises(CheckError, match=failure):
        target.load(checks=checks)
    assert target.load().rows == 4
    with pytest.raises(CheckError, match=failure):
        check_table(spec.destination, spec.checks)


@pytest.mark.parametrize("mode", ["append", "replace", "merge"])
def test_a_failed_check_leaves_the_destination_as_it_was(in_postgres, on_disk, mode):
    for target in (in_postgres,) if mode == "merge" else (in_postgres, on_disk):
        options = {"mode": mode, "checks": {"min": {"n": 0}}} | ({"key": "id"} if mode == "merge" else {})
        target.put(a="id,n\n1,1\n")
        target.load("a.csv", run="first", **options)
        before = target.contents()
        target.put(a="id,n,new\n1,2,x\n2,-3,y\n")
        with pytest.raises(CheckError, match="Nothing was loaded") as stopped:
            target.load("a.csv", run="first", **options)
        assert (stopped.value.kind, stopped.value.profile["rows"]) == ("terminal", 2)
        assert target.contents() == before


def test_unique_looks_at_the_loads_own_rows_across_its_files(target):
    target.put(a="id\n1\n")
    target.load(unique="id")
    target.put(b="id,file\n1,b\n")
    assert target.load(unique="id").rows == 1
    target.put(c="id,file\n2,c\n", d="id,file\n2,d\n")
    with pytest.raises(CheckError, match="in 1 of 2"):
        target.load(unique="id")


def test_an_export_that_has_stopped_fails_max_age_though_nothing_is_new(target):
    target.put(a=f"day\n{datetime.now(UTC).date() - timedelta(days=3)}\n")
    checks = {"max_age": {"day": "5d"}, "min_rows": 1}
    assert [target.load(checks=checks).status for _ in range(2)] == ["loaded", "already_loaded"]
    with pytest.raises(CheckError, match="max_age: 'day'"):
        target.load(checks={"max_age": {"day": "2d"}})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"not_null": "di"}, "names the column 'di', but the columns are 'id', 'shop'"),
        ({"min.shop": "1"}, "min: 'shop' is text, and this check needs numbers"),
        ({"max_age.id": "1d"}, "max_age: 'id' is integer, and this check needs dates"),
        ({"checks.min.id": "1,5"}, "checks.min.id: must be a number"),
        ({"max_age.day": "2"}, "must be a span"),
        ({"min.id": "2", "max.id": "1"}, "the min of 'id' is above its max"),
        ({"checks.notnull": "id"}, "did you mean not_null"),
        ({"unique": "id", "shard": {"index": 0, "count": 2}}, "sees only its own rows"),
    ],
)
def test_a_check_that_cannot_be_made_is_refused(on_disk, options, message):
    on_disk.put(a=ROWS)
    with pytest.raises(TerminalError, match=message):
        on_disk.load(**options)
    assert not on_disk.contents()


@pytest.mark.parametrize("seed", range(12))
def test_repeats_are_counted_exactly_through_many_runs_on_disk(seed, monkeypatch):
    monkeypatch.setattr(duplicate_keys, "RUN_BYTES", 2000)
    monkeypatch.setattr(duplicate_keys, "BLOCKS_IN_A_RUN", 4)
    chance = random.Random(seed)
    makers = [lambda: chance.randrange(-900, 900), lambda: "".join(chance.choices("1:яz\0", k=chance.randrange(5)))]
    chosen = [makers[:1], makers[1:], [makers[1], makers[1]], makers][seed % 4]
    counter, rows = duplicate_keys.DuplicateKeyCounter(), []
    for _ in range(30):
        batch = [tuple(make() if chance.random() < 0.95 else None for make in chosen) for _ in range(40)]
        counter.add([pa.chunked_array([values]) for values in zip(*batch, strict=True)])
        rows += [row for row in batch if None not in row]
    assert counter.count() == len(rows) - len(set(rows))
