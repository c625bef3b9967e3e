from datetime import UTC, datetime

from airflow.sdk import DAG, Asset, task

SIGNAL = Asset("teams_signal")

with DAG("teams_emits", schedule=None):

    @task(outlets=[SIGNAL])
    def emit(asset_state_store=None, run_id=None):
        asset_state_store[SIGNAL].set("last_run", run_id)

    emit()

with DAG("teams_consumes", schedule=[SIGNAL], catchup=True, start_date=datetime(2026, 1, 1, tzinfo=UTC)):

    @task(inlets=[SIGNAL])
    def senders(triggering_asset_events=None, inlet_events=None, asset_state_store=None):
        return {
            "consumed": sorted({event.source_dag_id for event in triggering_asset_events[SIGNAL]}),
            "listed": sorted({event.source_dag_id for event in inlet_events[SIGNAL]}),
            "state": asset_state_store[SIGNAL].get("last_run"),
        }

    senders()
