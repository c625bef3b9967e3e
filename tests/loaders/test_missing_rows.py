"""Rows that were loaded, and that someone then deleted from the destination."""

from pathlib import Path

import pytest

CHOICE = "deleted from the destination.*on_missing=reload.*on_missing=skip"


def test_an_emptied_destination_stops_the_load_until_told(any_target):
    any_target.put(a="n\n1\n", b="n\n2\n")
    any_target.load()
    any_target.empty()
    any_target.refuses(CHOICE)
    assert any_target.load(on_missing="skip").status == "already_loaded"
    any_target.load(on_missing="reload")
    assert any_target.column("n") == [1, 2]
    assert any_target.load().status == "already_loaded"


def test_the_loss_is_remembered_when_other_rows_have_come_since(target):
    target.put(a="n\n1\n")
    target.load()
    target.empty()
    target.put(b="n\n2\n")
    target.load("b.csv")
    target.refuses(rf"a\.csv was.*{CHOICE}")
    assert target.load(on_missing="reload").files == 1
    assert target.column("n") == [1, 2]


def test_a_renamed_file_is_no_copy_of_rows_that_are_gone(target):
    target.put(a="n\n1\n")
    target.load()
    target.empty()
    (target.inbox / "a.csv").rename(target.inbox / "b.csv")
    target.load()
    assert target.column("n") == [1]


def test_of_a_data_set_only_the_files_whose_parts_are_gone_load_again(on_disk, monkeypatch):
    monkeypatch.setattr("podyard.loaders.destinations.parquet.PART_BYTES", 1)
    monkeypatch.setattr("podyard.loaders.batching.TABLE_BYTES", 1)
    on_disk.put(a="n\n1\n", b="n\n2\n", c="n\n3\n")
    on_disk.load()
    sorted(Path(on_disk.url).glob("part-*"))[1].unlink()
    assert on_disk.load("a.csv").status == "already_loaded"
    on_disk.refuses(rf"b\.csv was.*{CHOICE}")
    assert on_disk.load(on_missing="reload").files == 1
    assert on_disk.column("n") == [1, 2, 3]


@pytest.mark.parametrize("options", [{}, {"mode": "merge", "key": "n"}])
@pytest.mark.parametrize("sql", ["DELETE FROM things", "TRUNCATE things; INSERT INTO things VALUES (9)"])
def test_a_table_without_any_loaded_row_counts_as_emptied(in_postgres, sql, options):
    in_postgres.put(a="n\n1\n")
    in_postgres.load(**options)
    in_postgres.sql(sql)
    in_postgres.refuses(CHOICE, **options)
    in_postgres.load(on_missing="reload", **options)
    assert in_postgres.column("n").count(1) == 1


def test_rows_that_a_retention_job_deleted_stay_deleted_but_for_a_replace(in_postgres):
    in_postgres.put(a="n\n1\n", b="n\n2\n")
    in_postgres.load()
    in_postgres.sql("DELETE FROM things WHERE n = 1")
    assert in_postgres.load().status == "already_loaded"
    in_postgres.load(mode="replace")
    assert in_postgres.column("n") == [1, 2]


def test_a_file_whose_rows_a_merge_has_overwritten_is_not_missed(in_postgres):
    for day in (1, 2):
        in_postgres.put(**{f"day{day}": f"id,v\n1,{day}\n"})
        in_postgres.load(mode="merge", key="id")
    assert in_postgres.load(mode="merge", key="id").status == "already_loaded"
