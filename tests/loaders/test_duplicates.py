"""Files that were renamed or copied, and files that repeat their own earlier rows."""

import gzip
import json
from zipfile import ZipFile

import pytest

from podyard.loaders.engine import load_from
from tests.loaders.processes import run_at_once
from tests.loaders.targets import FakeSource

ROWS = "n\n1\n2\n"
CHOICE = "same content.*on_duplicate=skip.*on_duplicate=load"


def pack(path, **members):
    with ZipFile(path, "w") as archive:
        for name, text in members.items():
            archive.writestr(f"{name}.csv", text)


@pytest.mark.parametrize(("choice", "expected"), [("skip", [1, 2]), ("load", [1, 1, 2, 2])])
@pytest.mark.parametrize("how", ["renamed", "copied", "in one run", "replace", "zip", "gz", "unpacked", "in one zip"])
def test_a_copy_stops_the_load_until_told(target, how, choice, expected):
    inbox, options = target.inbox, {"mode": "replace"} if how == "replace" else {}
    if how == "unpacked":
        pack(inbox / "a.zip", a=ROWS)
    elif how != "in one zip":
        target.put(a=ROWS)
    if "in one" not in how:
        target.load()
    if how == "renamed":
        (inbox / "a.csv").unlink()
    if "zip" in how:
        pack(inbox / "b.zip", b=ROWS, **{"c": ROWS} if how == "in one zip" else {})
    elif how == "gz":
        (inbox / "a.csv.gz").write_bytes(gzip.compress(ROWS.encode()))
    else:
        target.put(**{"a (1)": ROWS})
    target.refuses(CHOICE, **options)
    target.load(on_duplicate=choice, **options)
    assert target.column("n") == expected
    assert target.load(**options).status == "already_loaded"


def test_files_without_rows_may_be_equal(target):
    target.put(a=ROWS, b="n\n", c="n\n", d="", e="")
    pack(target.inbox / "f.zip", g="n\n", h="n\n")
    target.load()
    target.put(i="n\n")
    assert target.load().files == 1
    assert target.column("n") == [1, 2]


def test_a_skipped_copy_needs_no_rows_to_pass_the_checks(target):
    target.put(a=ROWS)
    target.load()
    target.put(b=ROWS)
    result = target.load(on_duplicate="skip", checks={"min_rows": 1, "not_null": "n"})
    assert (result.status, result.skipped_files) == ("already_loaded", 2)
    assert "b.csv, a copy of" in result.notes[0]


def test_a_renamed_file_keeps_its_history(target):
    target.put(a=ROWS)
    target.load()
    (target.inbox / "a.csv").rename(target.inbox / "b.csv")
    target.load(on_duplicate="skip")
    target.put(b=f"{ROWS}3\n")
    target.refuses("on_change")
    target.load(on_change="append")
    assert target.column("n") == [1, 2, 3]


def test_a_rotated_file_is_no_copy_once_its_old_rows_give_way(target):
    target.put(a=ROWS)
    target.load()
    target.put(a="n\n3\n", old=ROWS)
    target.load(on_change="replace")
    assert target.column("n") == [1, 2, 3]


def test_a_merge_refuses_a_copy_only_if_it_could_bring_old_values_back(in_postgres):
    merge = {"mode": "merge", "key": "id"}
    for day, value in enumerate(["old", "new", "new", "new"]):
        in_postgres.put(**{f"day{day}": f"id,v\n1,{value}\n"})
        in_postgres.load(**merge)
    in_postgres.put(**{"day0 (1)": "id,v\n1,old\n"})
    in_postgres.refuses(CHOICE, **merge)
    in_postgres.load(on_duplicate="skip", **merge)
    assert in_postgres.rows() == [(1, "new")]


def test_shards_at_once_load_one_of_many_copies(target):
    target.put(**{f"f{n}": ROWS for n in range(9)})
    run_at_once([target.spec(shard={"index": index, "count": 3}, on_duplicate="skip") for index in range(3)])
    assert target.column("n") == [1, 2]


def test_a_download_is_known_as_a_copy_too(target):
    spec = target.spec(on_duplicate="skip")
    load_from(FakeSource({"first": ROWS}), spec)
    assert load_from(FakeSource({"second": ROWS}), spec).status == "already_loaded"


@pytest.mark.parametrize(
    "versions",
    [
        ["n\n1\n", "n\n1\n2\n", "n\n1\n2\n3\n"],
        ["n\n1", "n\n1\n2", "n\n1\n2\n3"],
        ["n\r\n1", "n\r\n1\r\n2\r\n", "n\r\n1\r\n2\r\n3\r\n"],
    ],
)
def test_a_file_that_has_grown_gives_each_row_once(target, versions):
    target.put(a="n\n0\n")
    target.load()
    for text in versions:
        target.put(a=text)
        target.load(on_change="append")
    assert target.column("n") == [0, 1, 2, 3]


def test_a_rewritten_file_is_appended_whole_though_a_row_recurs(target):
    for text in ("n\n1\n2\n", "n\n1\n3\n4\n"):
        target.put(a=text)
        target.load(on_change="append")
    assert target.column("n") == [1, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("name", "before", "after", "expected"),
    [
        ("a.csv", b"n\n1\n2", b"n\n1\n23\n", [1, 23]),
        ("a.csv", b"n\n2\n1\n", b"n\n3\n2\n1\n", [1, 2, 3]),
        ("a.csv", b"n\n1\n2\n", b"n\n1\n", [1]),
        ("a.json", *(json.dumps([{"n": n} for n in range(count)]).encode() for count in (1, 2)), [0, 1]),
        ("a.csv.gz", gzip.compress(b"n\n1\n"), gzip.compress(b"n\n1\n2\n"), [1, 2]),
    ],
    ids=["cut line", "newest first", "shrunk", "json", "gz"],
)
def test_a_file_that_repeats_its_rows_in_another_way_stops_an_append(target, name, before, after, expected):
    (target.inbox / name).write_bytes(before)
    target.load()
    (target.inbox / name).write_bytes(after)
    target.refuses("would double.*on_change=replace.*on_duplicate=load", on_change="append")
    target.load(on_change="replace")
    assert target.column("n") == expected


def test_an_archive_that_gained_a_member_adds_only_that(target):
    pack(target.inbox / "a.zip", a=ROWS)
    target.load()
    pack(target.inbox / "a.zip", a=ROWS, b="n\n3\n")
    target.refuses("would double", on_change="append")
    target.load(on_change="append", on_duplicate="skip")
    assert target.column("n") == [1, 2, 3]


REPEATS = "repeats .*on_change=replace.*on_duplicate=load"


def test_a_cleared_run_keeps_the_rows_that_a_grown_file_had_from_other_runs(target):
    for run, text in [("1", ROWS), ("2", f"{ROWS}3\n"), ("2", f"{ROWS}3\n"), ("2", f"{ROWS}3\n4\n"), ("2", "n\n9\n")]:
        target.put(a=text)
        target.load(run=run, on_change="append")
    assert target.column("n") == [1, 2, 3, 4, 9]


@pytest.mark.parametrize(
    "later",
    ["n,v\n1,a\n2,B\n3,c\n4,d\n", "n,v\n2,b\n3,c\n4,d\n5,e\n", "n,v,w\n1,a,x\n2,b,x\n3,c,x\n4,d,x\n"],
    ids=["a corrected row", "a rolling window", "a new column"],
)
def test_a_file_that_repeats_most_of_its_rows_is_not_appended(target, later):
    target.put(a="n,v\n1,a\n2,b\n3,c\n")
    target.load()
    target.put(a=later)
    target.refuses(REPEATS, on_change="append")
    target.load(on_change="replace")
    assert len(target.rows()) == 4


def test_a_rewritten_file_with_a_few_equal_rows_is_appended(target):
    for text in ("n\n1\n2\n3\n4\n", "n\n4\n5\n6\n"):
        target.put(a=text)
        target.load(on_change="append")
    assert target.column("n") == [1, 2, 3, 4, 4, 5, 6]


def test_skipping_copies_does_not_double_a_member_that_has_grown(target):
    options, same = {"on_change": "append", "on_duplicate": "skip"}, "n\n10\n11\n12\n13\n"
    pack(target.inbox / "a.zip", a="n\n1\n", b=same)
    target.load(**options)
    pack(target.inbox / "a.zip", a="n\n1\n", b=same, c="n\n10\n")
    target.load(**options)
    pack(target.inbox / "a.zip", a="n\n1\n2\n3\n", b=same, c="n\n10\n")
    target.refuses(REPEATS, **options)
    target.load(**options | {"on_change": "replace"})
    assert target.column("n") == [1, 2, 3, 10, 10, 11, 12, 13]


def test_repeated_rows_are_seen_in_a_table_whose_types_respell_them(in_postgres):
    in_postgres.sql("CREATE TABLE things (n int, details jsonb)")
    rows = [{"n": n, "details": '{"a":1}'} for n in range(3)]
    (in_postgres.inbox / "a.json").write_text(json.dumps(rows[:1]))
    in_postgres.load()
    (in_postgres.inbox / "a.json").write_text(json.dumps(rows))
    in_postgres.refuses(REPEATS, on_change="append")
