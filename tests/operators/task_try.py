"""Runs an operator in the test's own process, which costs a fraction of a task pod."""

import logging
import uuid
from dataclasses import dataclass, field
from types import SimpleNamespace

import pendulum
from airflow.sdk import DAG
from airflow.sdk.execution_time.context import OutletEventAccessors


@dataclass
class Log:
    records: list[tuple[int, str]] = field(default_factory=list)

    def log(self, level, message, *values):
        self.records.append((level, message % values if values else message))

    def debug(self, *_):
        pass

    def info(self, *message):
        self.log(logging.INFO, *message)

    def warning(self, *message):
        self.log(logging.WARNING, *message)

    def error(self, *message):
        self.log(logging.ERROR, *message)

    @property
    def text(self):
        return "\n".join(message for _, message in self.records)

    def lines_of(self, container="base"):
        prefix = f"[{container}] "
        return [line.removeprefix(prefix) for line in self.text.split("\n") if line.startswith(prefix)]


class Try:
    """One try of a task. It renders the task's templates, and records its log, XComs and asset events."""

    def __init__(self, task, run_id=None, number=1, conf=None, day="2026-01-20", map_index=-1):
        self.task, self.log, self.xcoms = task, Log(), {}
        self.run_id = run_id or f"manual__{uuid.uuid4().hex}"
        task._cached_logger = self.log
        dag = task.get_dag() or DAG("tried")
        start = pendulum.parse(day)
        interval = {"data_interval_start": start, "data_interval_end": start.add(days=1)}
        instance = SimpleNamespace(
            dag_id=dag.dag_id,
            task_id=task.task_id,
            map_index=map_index,
            try_number=number,
            max_tries=1,
            xcom_push=lambda key, value: self.xcoms.update({key: value}),
        )
        self.context = interval | {
            "ti": instance,
            "dag": dag,
            "run_id": self.run_id,
            "ds": day,
            "dag_run": SimpleNamespace(conf=conf or {}, **interval),
            "outlet_events": OutletEventAccessors(),
        }

    def run(self):
        self.task.render_template_fields(self.context)
        return self.task.execute(self.context)
