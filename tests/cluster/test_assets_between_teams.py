"""Asset events and state, with the installed scheduler and real tasks."""

import pytest

from tools.stack.airflow import Run
from tools.stack.shell import wait_for


@pytest.mark.compat("asset_events")
def test_a_dag_with_catchup_gets_no_event_of_a_team_that_it_does_not_accept(stack):
    stack.airflow.unpause("teams_consumes")
    stack.run_dag("teams_emits_unwanted")
    own = stack.run_dag("teams_emits")

    def started_runs():
        events = stack.airflow.get("/assets/events", source_dag_id=own.dag_id, source_run_id=own.run_id)
        return [run["run_id"] for event in events["asset_events"] for run in event["created_dagruns"]]

    [run_id] = wait_for("the run that the event starts", started_runs, 240)
    run = Run(stack.airflow, "teams_consumes", run_id)
    run.wait()
    assert run.xcom("senders") == {"consumed": ["teams_emits"], "listed": ["teams_emits"], "state": own.run_id}
