import uuid
from unittest.mock import Mock

from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.models import DagRun
from airflow.models.callback import Callback
from sqlalchemy import select

from podyard.compat.executor_callbacks import queue_once
from podyard.monitoring.alerts import alert_on_death


def test_airflows_scheduler_sends_the_callback_to_an_executor_once(session):
    callback_id, run_id = uuid.uuid4(), session.scalar(select(DagRun.run_id).where(DagRun.dag_id == "plain"))
    for error in ("first", "second"):
        queue_once(session, callback_id, alert_on_death, {"error": error}, dag_id="plain", run_id=run_id)
        session.flush()
    executor = Mock(jwt_generator=None, slots_occupied=0)
    scheduler = Mock(executors=[executor], _parallelism=1, _executor_to_workloads=lambda found, _: {executor: found})
    SchedulerJobRunner._enqueue_executor_callbacks(scheduler, session)

    [call] = executor.queue_workload.call_args_list
    sent, stored = call.args[0].callback.data, session.get(Callback, callback_id)
    assert (sent["path"], sent["kwargs"]) == ("podyard.monitoring.alerts.alert_on_death", {"error": "first"})
    assert (stored.state, stored.bundle_name, stored.get_dag_id()) == ("queued", "sales", "plain")


def test_a_deleted_run_gets_no_callback(session):
    queue_once(session, callback_id := uuid.uuid4(), alert_on_death, {}, dag_id="plain", run_id="deleted")
    assert session.get(Callback, callback_id) is None
