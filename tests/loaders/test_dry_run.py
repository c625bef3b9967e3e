import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from podyard.cli import build_app
from podyard.loaders.destinations.manifest import staged_path


def dry_run(target, *settings):
    stored = target.contents()
    table = ["--table", target.table] if target.destination["kind"] == "postgres" else []
    arguments = ["load", f"{target.inbox}/*", target.url, "--dry-run", *table, *(f"--set={each}" for each in settings)]
    done = CliRunner().invoke(build_app(), arguments)
    assert done.exit_code == 0, done.output
    assert target.contents() == stored
    return done.stdout


def test_a_dry_run_shows_columns_rows_notes_and_changes_and_creates_nothing(target, tmp_path):
    target.put(a="Report;;\nid;amount;day\n" + "".join(f"{n};1,5;25.04.2024\n" for n in range(30)) + "7;x;25.04.2024\n")
    shown = dry_run(target, "columns.amount=decimal", "max_rejects=1", f"rejects_file={tmp_path}/rejects")
    for part in ("amount | decimal(38,1)", "9  | 1.5    | 2024-04-25", "Notes:", "Create the destination."):
        assert part in shown
    assert "Add 30 rows from 1 file.\n  Set aside 1 bad row." in shown
    assert "10 | 1.5" not in shown
    assert [path.name for path in tmp_path.iterdir()] == ["inbox"]


def test_a_dry_run_says_what_would_change_in_a_filled_destination(target):
    target.put(a="id,late\n1,\n2,\n", b="id,late\n3,\n")
    target.load()
    assert "None: all input is already loaded." in dry_run(target)
    target.put(a="id,late,city\n1,5,Oslo\n")
    changes = dry_run(target, "on_change=replace").partition("Changes to")[2].splitlines()[1:-2]
    assert [line.strip() for line in changes] == [
        "Add the column city.",
        "Change the column late from text to integer.",
        "Delete 2 rows.",
        "Add 1 row from 1 file.",
        "Skip 1 file, already loaded.",
    ]
    assert "Delete 3 rows.\n  Add 2 rows from 2 files." in dry_run(target, "mode=replace")


def test_a_dry_run_of_a_merge_counts_updates_and_leaves_sequences_alone(in_postgres):
    in_postgres.sql("CREATE TABLE things (serial serial PRIMARY KEY, id int UNIQUE, v text NOT NULL DEFAULT '')")
    in_postgres.sql("INSERT INTO things (id) VALUES (1)")
    in_postgres.put(a="id,v\n1,a\n2,b\n3,c\n")
    assert "Update 1 row.\n  Add 2 rows" in dry_run(in_postgres, "mode=merge", "key=id")
    assert in_postgres.sql("SELECT last_value FROM things_serial_seq") == [(1,)]


@pytest.mark.parametrize("text", ["id,v\n1,x\n", "id,v\n2,x\n2,y\n", "id,v\n2,\n", "id\n2\n", "id,v\n-2,x\n"])
def test_a_dry_run_reports_what_the_tables_constraints_would_refuse(in_postgres, text):
    in_postgres.sql("CREATE TABLE things (id int PRIMARY KEY CHECK (id > 0), v text NOT NULL)")
    in_postgres.sql("INSERT INTO things VALUES (1, 'x')")
    in_postgres.put(a=text)
    in_postgres.refuses("_pkey|constraint")


@pytest.mark.parametrize("text", ["id,low\n1,\n", "id,low\n1,9\n"])
def test_a_dry_run_reports_an_update_that_a_constraint_would_refuse(in_postgres, text):
    in_postgres.sql("CREATE TABLE things (id int, low int NOT NULL, high int CHECK (low < high))")
    in_postgres.sql("INSERT INTO things VALUES (1, 1, 5)")
    in_postgres.put(a=text)
    in_postgres.refuses("constraint", mode="merge", key="id")


def test_a_dry_run_reports_a_failed_check(target):
    target.put(a="id\n1\n1\n")
    target.refuses("failed 1 check", checks={"unique": "id"})


def test_a_dry_run_leaves_an_interrupted_publish_as_it_is(on_disk):
    on_disk.put(a="n\n1\n")
    on_disk.load()
    [part] = Path(on_disk.url).glob("*.parquet")
    part.rename(Path(on_disk.url, staged_path(part.name)))
    assert "already loaded" in dry_run(on_disk, "encoding=utf-8")
    assert list(Path(on_disk.url).glob("*.parquet")) == []


def test_names_values_and_secrets_cannot_act_on_the_terminal(on_disk):
    row = {"a\x1b[2Jb": "\x1b]0;title\x07", "markup": "[bold]x\n\u202ey", "secret": "open sesame"}
    (on_disk.inbox / "a.json").write_text(json.dumps([row]))
    shown = dry_run(on_disk, "archive_password=open sesame")
    assert all(line.isprintable() for line in shown.split("\n"))
    assert r"\x1b]0;title\x07 | [bold]x\n\u202ey | ***" in shown
