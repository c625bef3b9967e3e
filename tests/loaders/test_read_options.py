"""A loaded file that a later run reads with other options."""

from datetime import date
from zipfile import ZipFile

import pytest
from openpyxl import Workbook

AMERICAN, EUROPEAN = "%m/%d/%Y", "%d/%m/%Y"


@pytest.fixture
def archive(target):
    with ZipFile(target.inbox / "a.zip", "w") as file:
        file.writestr("north.csv", "id\n1\n")
        file.writestr("south.csv", "id\n2\n")
    return target


@pytest.mark.parametrize(
    "options",
    [
        {"max_rejects": 5, "limits.columns": 50, "archive_password": "unused"},
        {"encoding": "utf-8", "delimiter": ",", "format": "csv", "header_line": 1},
        {"null_values": ["NULL"], "date_format": EUROPEAN, "columns": {"amount": "decimal"}},
    ],
)
def test_options_that_give_the_same_rows_load_nothing_again(target, options):
    target.put(a="day,amount,at,paid,note\n25/04/2024,1.50,2024-04-25T10:00+02:00,true,\n26/04/2024,0.00000001,,,x\n")
    target.load()
    assert target.load(on_change="append", **options).status == "already_loaded"
    target.put(b="day\n27/04/2024\n")
    assert target.load(**options).files == 1
    assert len(target.rows()) == 3


def test_the_comparison_is_remembered_by_the_next_commit(target, monkeypatch):
    target.put(a="n\n1\n")
    target.load()
    target.put(b="n\n2\n")
    target.load(encoding="utf-8")
    monkeypatch.delattr("podyard.loaders.comparison.compare_rows")
    assert target.load(encoding="utf-8").status == "already_loaded"


def test_a_corrected_option_stops_the_load_until_told_and_is_never_appended(target):
    target.put(a="day\n01/02/2024\n")
    target.load(date_format=AMERICAN)
    for on_change in ("fail", "append"):
        target.refuses("other read options.*on_change=replace.*reread=false", date_format=EUROPEAN, on_change=on_change)
    assert target.load(date_format=EUROPEAN, reread=False).status == "already_loaded"
    target.load(date_format=EUROPEAN, on_change="replace")
    assert target.column("day") == [date(2024, 2, 1)]
    assert target.load(date_format=EUROPEAN).status == "already_loaded"


def test_a_merge_drops_the_rows_whose_key_was_misread(in_postgres):
    merge = {"mode": "merge", "key": "day"}
    in_postgres.put(a="day,n\n01/02/2024,1\n")
    in_postgres.load(date_format=AMERICAN, **merge)
    in_postgres.refuses("on_change=replace", date_format=EUROPEAN, **merge)
    in_postgres.load(date_format=EUROPEAN, on_change="replace", **merge)
    assert in_postgres.rows() == [(date(2024, 2, 1), 1)]


def test_a_file_whose_rows_a_merge_has_overwritten_is_still_known(in_postgres):
    in_postgres.put(day1="id,v\n1,old\n", day2="id,v\n1,new\n")
    in_postgres.load(mode="merge", key="id")
    assert in_postgres.load(mode="merge", key="id", encoding="utf-8").status == "already_loaded"


def test_another_part_of_a_file_is_added_when_told_and_only_once(archive):
    archive.load(members="north.csv")
    archive.refuses("on_change=append.*on_change=replace", members="south.csv")
    archive.refuses("on_change=replace", members="*.csv", on_change="append")
    archive.load(members="south.csv", on_change="append")
    for members in ("north.csv", "south.csv", "*.csv"):
        assert archive.load(members=members).status == "already_loaded"
    assert archive.column("id") == [1, 2]


def test_another_sheet_is_another_input(target):
    book = Workbook(write_only=True)
    for number, name in enumerate(["January", "February"]):
        (sheet := book.create_sheet(name)).append(["id", "month"])
        sheet.append([number, name])
    book.save(target.inbox / "a.xlsx")
    target.load(sheet="January")
    target.refuses("on_change=append", sheet="February")
    target.load(sheet="February", on_change="append")
    assert target.rows() == [(0, "January"), (1, "February")]


def test_two_tasks_may_each_load_their_own_part_of_a_file(archive):
    for run in ("monday", "tuesday"):
        for part in ("north", "south"):
            archive.load(run=run, members=f"{part}.csv", on_change="replace", **{"owner.task": part})
        assert archive.column("id") == [1, 2]
