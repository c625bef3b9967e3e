"""Gives a test assets of its own. The references that the dag-processor would store are written in SQL."""

import json
import uuid

import pytest

DAGS = {"sales": "sales_main", "risk": "risk_closed"}


class Asset:
    def __init__(self, server):
        self.server, self.name = server, f"asset_{uuid.uuid4().hex}"
        self.uri = f"x-test://{self.name}"
        [(self.id,)] = server.sql(
            """INSERT INTO asset (name, uri, "group", extra, created_at, updated_at)
            VALUES (%s, %s, 'asset', '{}', now(), now()) RETURNING id""",
            self.name,
            self.uri,
        )
        server.sql("INSERT INTO asset_active (name, uri) VALUES (%s, %s)", self.name, self.uri)

    def _refer(self, table, dag, **columns):
        columns |= {"asset_id": self.id, "dag_id": DAGS.get(dag, dag), "created_at": "now", "updated_at": "now"}
        values = ", ".join(["%s"] * len(columns))
        self.server.sql(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({values})", *columns.values())
        return self

    def produced_by(self, dag, consumer_teams=None):
        allowed = json.dumps(consumer_teams)
        return self._refer("task_outlet_asset_reference", dag, task_id="work", allow_consumer_teams=allowed)

    def starts(self, dag, producer_teams=()):
        return self._refer("dag_schedule_asset_reference", dag, allow_producer_teams=json.dumps(producer_teams))

    def read_by(self, dag):
        return self._refer("task_inlet_asset_reference", dag, task_id="work")

    def watched_by(self, team):
        self.server.sql(
            """WITH added AS (
                INSERT INTO trigger (classpath, kwargs, created_date, team_name) VALUES (%s, '{}', now(), %s)
                RETURNING id
            )
            INSERT INTO asset_watcher (name, asset_id, trigger_id) SELECT 'watcher', %s, id FROM added""",
            self.name,
            team,
            self.id,
        )
        return self

    def remove(self):
        self.server.sql("DELETE FROM asset_dag_run_queue WHERE asset_id = %s", self.id)
        self.server.sql("DELETE FROM asset_event WHERE asset_id = %s", self.id)
        self.server.sql("DELETE FROM asset WHERE id = %s", self.id)
        self.server.sql("DELETE FROM trigger WHERE classpath = %s", self.name)


@pytest.fixture
def asset(server):
    made = Asset(server)
    yield made
    made.remove()


@pytest.fixture(scope="module")
def tasks(server):
    """The task API for a task of each team."""
    return {team: server.task(server.instance(dag_id)) for team, dag_id in DAGS.items()}


@pytest.fixture
def add_dag(server):
    """Adds a DAG without tasks to a team, and removes it after the test."""
    dag_id = f"dag_{uuid.uuid4().hex}"

    def add(team):
        copy = (
            "SELECT (jsonb_populate_record(dag, jsonb_build_object('dag_id', %s::text))).* FROM dag WHERE dag_id = %s"
        )
        server.sql(f"INSERT INTO dag {copy}", dag_id, DAGS[team])
        return dag_id

    yield add
    server.sql("DELETE FROM dag WHERE dag_id = %s", dag_id)
