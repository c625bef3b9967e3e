"""The process of `podyard run` that imports Airflow and runs the tasks."""

import gc
import json
import logging
import re
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, TextIO

import pendulum
from airflow.dag_processing.bundles.manager import DagBundlesManager
from airflow.dag_processing.dagbag import BundleDagBag, sync_bag_to_db
from airflow.models.xcom import XComModel
from airflow.sdk import BaseSensorOperator
from airflow.sdk.log import configure_logging
from airflow.utils.db import initdb
from airflow.utils.session import create_session
from sqlalchemy import select

from podyard.secrets.masking import redact


class _Masked:
    """On the cluster, a task's supervisor masks what it prints and logs. Here the task has none."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(redact(text))
        self._stream.flush()
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def run_dag(root: Path, request: dict[str, Any]) -> dict[str, Any]:
    logging.disable(logging.INFO)
    bag = BundleDagBag(dag_folder=root / request["file"], bundle_path=root)
    dag = bag.dags[request["dag_id"]]
    for task in dag.tasks:
        task.retries = task.retries if request["retries"] else 0
        task.retry_delay = timedelta()
        if isinstance(task, BaseSensorOperator):
            # With no scheduler, a rescheduled sensor would only fill the log with its waiting.
            task.mode = "poke"

    initdb()
    DagBundlesManager().sync_bundles_to_db()
    sync_bag_to_db(bag, "dags-folder", None)
    logging.disable(logging.NOTSET)
    date = datetime.fromisoformat(request["date"]) if request["date"] else datetime.now(UTC)
    run = dag.test(
        logical_date=pendulum.instance(date, tz=dag.timezone),
        run_conf=request["conf"],
        mark_success_pattern="|".join(map(re.escape, request["skip"])) or None,
    )
    with create_session() as session:
        xcoms = session.scalars(select(XComModel).where(XComModel.key == "return_value"))
        results = {(xcom.task_id, xcom.map_index): xcom.value for xcom in xcoms}
        instances = sorted(run.get_task_instances(session=session), key=lambda each: (each.updated_at, each.task_id))
        tasks = {
            each.task_id + (f"[{each.map_index}]" if each.map_index >= 0 else ""): {
                "state": "not run" if each.task_id in request["skip"] and each.state == "success" else each.state,
                "result": results.get((each.task_id, each.map_index)),
            }
            for each in instances
        }
    return {"dag_id": dag.dag_id, "state": run.state, "tasks": tasks}


def main() -> None:
    gc.freeze()
    # Airflow now builds its API in this process: many objects, and little garbage.
    gc.set_threshold(100_000)
    gc.enable()
    sys.stdout, sys.stderr = _Masked(sys.stdout), _Masked(sys.stderr)
    configure_logging(output=sys.stdout, colored_console_log=sys.stdout.isatty())
    exchange = Path(sys.argv[2])
    exchange.write_text(json.dumps(run_dag(Path(sys.argv[1]), json.loads(exchange.read_text()))))
