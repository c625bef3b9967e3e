"""One Airflow process that exercises the modules for assets on a copy of the migrated database."""

import pytest

from tests.compat.migrated import Migrated
from tools.servers.postgres import query

SCRIPT = """
import contextlib, runpy, sys
from types import SimpleNamespace
from airflow.api_fastapi.execution_api.routes.asset_state_store import ASSET_WATCHER_ID, _put_asset_state_store
from airflow.dag_processing.collection import update_dag_parsing_results_in_db
from airflow.assets.manager import asset_manager
from airflow.models import Trigger
from airflow.models.asset import AssetDagRunQueue, AssetEvent, AssetModel
from airflow.models.asset_state_store import AssetStateStoreModel
from airflow.sdk import DAG, Asset, AssetAccessControl, AssetAlias, BaseOperator
from airflow.serialization.serialized_objects import LazyDeserializedDAG
from airflow.state import AssetScope
from airflow.utils.session import create_session
from sqlalchemy import select, text
from podyard.compat import asset_definitions, asset_events, asset_state, asset_teams

def parse(team, dag_id, schedule=None, **task):
    with DAG(dag_id, schedule=schedule, is_paused_upon_creation=False) as dag:
        BaseOperator(task_id="work", **task)
    dag.fileloc, dag.relative_fileloc = __import__("podyard").__file__, f"{team}/main/{dag_id}.py"
    with create_session() as session:
        parsed = [LazyDeserializedDAG.from_dag(dag)]
        update_dag_parsing_results_in_db(team, None, parsed, {}, None, set(), session=session)

def sql(statement):
    with create_session() as session:
        session.execute(text(statement))

sql("INSERT INTO dag_bundle (name, active) VALUES ('risk', true)")
sql("INSERT INTO dag_bundle_team (dag_bundle_name, team_name) VALUES ('risk', 'risk')")
leads = lambda **control: Asset("leads", access_control=AssetAccessControl(**control))
parse("sales", "producer", outlets=[leads(consumer_teams=["risk"])])
parse("risk", "closed", [leads()])
parse("risk", "open", [leads(producer_teams=["sales"])])
parse("risk", "by_name", [Asset.ref(name="leads")])
parse("risk", "reader", inlets=[leads()])
with create_session() as session:
    asset_id = session.scalar(select(AssetModel.id).filter_by(name="leads"))
asset = asset_teams.look_up(asset_id)
result = {"teams": [asset.outlets, asset.schedules, list(asset.inlets), list(asset.writers)]}

# What an earlier release left: an event and entries with no recorded team.
sql("DROP TABLE podyard_asset_event_sender, podyard_asset_state_owner")
with create_session() as session:
    for mark, dag_id in [("by hand", None), ("sales", "producer"), ("risk", "reader")]:
        session.add(AssetEvent(asset_id=asset_id, extra={"mark": mark}, source_dag_id=dag_id, source_task_id="work"))
        session.add(AssetStateStoreModel(asset_id=asset_id, key=mark, value="1", last_updated_by_dag_id=dag_id))
for _ in range(2):
    asset_events.create_table()
    asset_state.create_table()

with create_session() as session:
    trigger = Trigger("watcher", {}, team_name="risk")
    trigger.triggerer_id = 1
    session.add(trigger)
    session.flush()
    session.get(AssetModel, asset_id).add_trigger(trigger, "watcher")
    session.flush()
    token = SimpleNamespace(id=ASSET_WATCHER_ID)
    _put_asset_state_store(AssetScope(asset_id=asset_id), "watermark", SimpleNamespace(value=1), token, session)
sql("DELETE FROM trigger")
result["owners"] = {key: list(teams) for key, teams in asset_state.owners(asset_id).items()}

sys.argv = ["airflow", "scheduler", "--help"]
with contextlib.suppress(SystemExit):
    runpy.run_module("podyard.airflow_command", run_name="__main__")
from airflow.jobs.scheduler_job_runner import SchedulerJobRunner as Scheduler

with create_session() as session:
    latest = asset_manager.register_asset_change(
        asset=session.get(AssetModel, asset_id), extra={"mark": "latest"}, session=session, api_user_teams={"risk"}
    ).id
    session.commit()
    for dag_id in ("closed", "open"):
        for catchup in (False, True):
            dag, records = SimpleNamespace(dag_id=dag_id, catchup=catchup), [SimpleNamespace(asset_event_id=latest)]
            events = Scheduler._select_consumed_asset_events(None, dag, locked_records=records, session=session)
            result[dag_id, catchup] = [event.extra["mark"] for event in events]
    Scheduler._queue_next_backlog_events(None, dag_id="closed", session=session)
    queued = select(AssetDagRunQueue.asset_event_id).filter_by(target_dag_id="closed")
    result["backlog"] = sorted(session.get(AssetEvent, each).extra["mark"] for each in session.scalars(queued))

def definition():
    with create_session() as session:
        stored = session.scalar(select(AssetModel).filter_by(name="defined"))
        return stored.group, stored.extra, len(stored.watchers)

asset_definitions.install()
parse("sales", "defining", outlets=[Asset("defined", group="finance", extra={"owner": "sales"})])
with create_session() as session:
    session.add(trigger := Trigger("a.B", {}, team_name="sales"))
    session.flush()
    session.scalar(select(AssetModel).filter_by(name="defined")).add_trigger(trigger, "watcher")
parse("risk", "using", [Asset("defined")])
result["definitions"] = {"used by another team": definition()}
parse("sales", "defining", outlets=[Asset("defined", extra={"owner": "nobody"})])
result["definitions"]["changed by its producer"] = definition()
result = {str(key): value for key, value in result.items()}
"""


@pytest.fixture(scope="session")
def assets(migrated, postgres, tmp_path_factory):
    query(postgres.url(), f"CREATE DATABASE with_assets TEMPLATE {migrated.url.rpartition('/')[2]}")
    copy = Migrated(postgres.url("with_assets"), tmp_path_factory.mktemp("assets"))
    copy.environment["AIRFLOW__STATE_STORE__BACKEND"] = "podyard.compat.asset_state.TeamStateBackend"
    return copy.run(SCRIPT)
