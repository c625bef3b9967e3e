"""Tables that no load wrote."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from podyard.cli import build_app
from podyard.loaders.errors import CheckError, NoInputError, TerminalError
from podyard.loaders.quality.stored_tables import check_table
from podyard.loaders.report import PREFIX, read_report

PODYARD = Path(sys.executable).with_name("podyard")
MANUAL = Path(__file__).parents[3] / "docs/data-quality.md"


def check(target, **checks):
    spec = target.spec(checks=checks)
    return check_table(spec.destination, spec.checks)


def failures(target, **checks):
    with pytest.raises(CheckError) as stopped:
        check(target, **checks)
    return re.findall(r"(\w+): '(\w+)'.*? in (\d+) of", str(stopped.value))


def test_a_view_of_postgresqls_own_types_is_read_exactly(in_postgres):
    in_postgres.table = 'Odd "name"; --'
    in_postgres.sql("""CREATE VIEW "Odd ""name""; --" AS SELECT * FROM (VALUES
        (1.0, 0.1::float4, gen_random_uuid(), '{}'::jsonb, ARRAY[1], 'infinity'::timestamptz, 1::money, 'a'::bytea),
        (1.00, 'NaN', gen_random_uuid(), '{ }', NULL, '2026-01-01', 2::money, '\\xff'),
        (1e50 + 0.5, 0, NULL, NULL, NULL, '-infinity', NULL, NULL),
        ('NaN', 0, NULL, NULL, NULL, NULL, NULL, NULL)) AS t (n, f, u, j, a, t, m, b)""")
    columns = check(in_postgres, unique=["u", "b", "t"], max_age={"t": "1d"}, max={"m": 2}).profile["columns"]
    assert [(column["type"], column["nulls"]) for column in columns[:6]] == [
        *[("decimal", 0), ("float", 0), ("uuid", 2), ("jsonb", 2), ("integer[]", 3), ("timestamptz", 1)]
    ]
    found = failures(in_postgres, unique=["n", "j"], max={"n": "1e50", "f": 0.1}, min={"t": "2000-01-01"})
    assert found == [
        ("unique", "n", "1"),
        ("unique", "j", "1"),
        ("max", "f", "1"),
        ("max", "n", "2"),
        ("min", "t", "1"),
    ]


def test_moments_outside_pythons_years_are_checked_to_the_microsecond(in_postgres):
    in_postgres.table = "moments"
    in_postgres.sql("""CREATE VIEW moments AS SELECT t::timestamp, t::date AS d FROM (VALUES
        ('20266-01-20 10:00:00.000001'), ('20266-01-20 10:00:00.000002'), ('0044-03-15 BC'), ('2026-01-20')
    ) AS v (t)""")
    found = failures(in_postgres, unique=["t", "d"], max={"t": "2026-01-20"}, min={"d": "2026-01-20"})
    assert found == [("unique", "d", "1"), ("max", "t", "2"), ("min", "d", "1")]


@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz"])
def test_infinity_lies_beyond_every_moment_and_equals_none(in_postgres, kind):
    in_postgres.table = "ends"
    in_postgres.sql(f"""CREATE VIEW ends AS SELECT t::{kind}, '-infinity'::{kind} AS never FROM (VALUES
        ('infinity'), ('9999-12-31 00:00Z'), ('0001-01-01 00:00Z'), ('-infinity')
    ) AS v (t)""")
    found = failures(in_postgres, unique=["t"], max={"t": "9999-12-31"}, min={"t": "0001-01-01"})
    assert found == [("max", "t", "1"), ("min", "t", "1")]
    with pytest.raises(CheckError, match=r"max_age: 'never' .* in 0 of 4 row\(s\); the newest is from -infinity"):
        check(in_postgres, max_age={"never": "1d"})


def test_a_partitioned_data_set_with_unlike_files_is_one_table(on_disk):
    at = pa.array([1_800_000_000_000_000_001], pa.timestamp("ns"))
    files = {
        "year=2025": {"id": pa.array([1], pa.int32()), "shop": pa.array(["a"]).dictionary_encode(), "late": [None]},
        "year=2026": {"id": [1], "shop": pa.array(["a"], pa.large_string()), "late": [2.5], "at": at, "list": [[1]]},
    }
    for folder, columns in files.items():
        Path(on_disk.url, folder).mkdir(parents=True)
        pq.write_table(pa.table(columns), Path(on_disk.url, folder, "0.parquet"))
    Path(on_disk.url, "_SUCCESS").touch()
    profile = check(on_disk, unique=[["id", "year"]], not_null="year").profile
    assert {c["name"]: c["nulls"] for c in profile["columns"]} == dict(id=0, shop=0, late=1, year=0, at=1, list=1)  # noqa: C408
    found = failures(on_disk, unique="shop", max={"at": "2027-01-15T08:00"})
    assert found == [("unique", "shop", "1"), ("max", "at", "1")]
    with pytest.raises(TerminalError, match="nested values of 'list'"):
        check(on_disk, unique="list")
    Path(on_disk.url, "notes.txt").write_text("not Parquet")
    with pytest.raises(TerminalError, match=r"notes\.txt"):
        check(on_disk)


def test_a_table_is_missing_and_then_has_the_columns_of_all_its_loads(any_target):
    with pytest.raises(NoInputError):
        check(any_target)
    for name, text in {"a": "n\n1.5\n", "b": "n,m\n1.50,x\n"}.items():
        any_target.put(**{name: text})
        any_target.load()
    assert failures(any_target, unique="n", not_null="m") == [("not_null", "m", "1"), ("unique", "n", "1")]


def test_memory_is_flat_in_the_number_of_rows(target):
    def peak(rows):
        if hasattr(target, "sql"):
            target.sql(f"CREATE OR REPLACE VIEW things AS SELECT generate_series(1::int8, {rows}) AS id")
        else:
            table = pa.table({"id": pc.multiply(pc.random(rows, initializer=1), 2.0**53).cast(pa.int64(), safe=False)})
            pq.write_table(table, target.url, row_group_size=rows)
        command = [PODYARD, "check-table", target.url, "--set", "unique=id", "--report"]
        command += ["--table", "things"] if hasattr(target, "sql") else []
        done = subprocess.run(command, capture_output=True, text=True, timeout=250, check=True)
        report = read_report([line for line in done.stderr.splitlines() if line.startswith(PREFIX)])
        assert json.loads(report["message"])["rows"] == rows
        return report["usage"]["peak_memory_bytes"] / 2**20

    assert peak(7_000_000) - peak(2_000_000) < 30, "the additional keys alone take 38 MiB"


def test_the_manuals_commands_run(in_postgres, tmp_path, monkeypatch):
    blocks = dict(re.findall(r"```(sh|yaml|json|text)\n(.*?)```", MANUAL.read_text(), re.DOTALL))
    monkeypatch.chdir(tmp_path)
    Path("payments.csv").write_text("id,shop,till,amount,day\n1,a,1,10.50,2999-01-01\n2,a,2,,2999-01-01\n")
    Path("payments.yml").write_text(blocks["yaml"])
    lines = blocks["sh"].replace("$DATABASE_URL", in_postgres.url).splitlines()
    results = [CliRunner().invoke(build_app(), shlex.split(line, comments=True)[1:]) for line in lines]
    assert [result.exit_code for result in results] == [65, 0, 0, 0, 0], [result.output for result in results]
    assert blocks["text"] in results[0].stderr
    assert json.loads(blocks["json"]) in json.loads(results[-1].stdout)["profile"]["columns"]
