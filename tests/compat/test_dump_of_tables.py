"""A backup dumps only tables and sequences, so Airflow's schema must consist of nothing else."""

from podyard import metadata_db
from podyard.admin.upkeep import dump
from tools.servers.postgres import query

CONSTRAINTS = "SELECT conname FROM pg_constraint WHERE connamespace = 'public'::regnamespace ORDER BY 1"
TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1"


def contents(url):
    rows = {table: query(url, f'SELECT t::text FROM "{table}" t ORDER BY 1') for (table,) in query(url, TABLES)}
    return rows, query(url, CONSTRAINTS)


def test_a_dump_restores_every_row_and_constraint_into_an_empty_and_a_filled_database(
    migrated, postgres, tmp_path, monkeypatch
):
    monkeypatch.setenv(metadata_db.URL_VARIABLE, migrated.url)
    dump.save(tmp_path / "dump")
    monkeypatch.setenv(metadata_db.URL_VARIABLE, copy := postgres.database())
    for _ in range(2):
        dump.replace_with(tmp_path / "dump")
        assert contents(copy) == contents(migrated.url)
    assert query(copy, "SELECT count(*) FROM task_instance WHERE working_set IS NULL") == [(1,)]
