"""An Airflow listener that mends what Airflow's masker lets through in a task's process."""

import json
from typing import Any

import structlog
from airflow.listeners import hookimpl

from podyard.secrets.guards import scrub
from podyard.secrets.log_events import cut_long_texts
from podyard.secrets.masking import airflow_redact, knows_secrets, redact


@hookimpl
def on_starting(component: object) -> None:
    # The scheduler and the other jobs call this hook too.
    if type(component).__name__ != "TaskRunnerMarker":
        return
    # Airflow runs a remote log's processors only in the supervisor. Existing loggers share this list, whose last
    # processor writes the JSON.
    structlog.get_config()["processors"].insert(-1, cut_long_texts)


@hookimpl
def on_task_instance_running(task_instance: Any) -> None:
    _mend_rendered_fields(task_instance)


@hookimpl
def on_task_instance_success(task_instance: Any) -> None:
    _mend_overwritten_fields(task_instance)


@hookimpl
def on_task_instance_skipped(task_instance: Any) -> None:
    _mend_overwritten_fields(task_instance)


# First, so that other listeners and the failure mail get the masked exception.
@hookimpl(tryfirst=True)
def on_task_instance_failed(task_instance: Any, error: object) -> None:
    if isinstance(error, BaseException):
        scrub(error)
    _mend_overwritten_fields(task_instance)


def _mend_overwritten_fields(task_instance: Any) -> None:
    if knows_secrets() and getattr(task_instance.task, "overwrite_rtif_after_execution", False):
        _mend_rendered_fields(task_instance)


def _mend_rendered_fields(task_instance: Any) -> None:
    """Airflow has no hook before it stores them, and misses keys, short secrets and anything six levels deep."""
    if not knows_secrets():
        return
    from airflow.sdk.configuration import conf

    from podyard.compat.supervisor_comms import set_rendered_fields

    task = task_instance.task
    fields = {name: getattr(task, name, None) for name in task.template_fields}
    as_stored = airflow_redact(json.loads(json.dumps(fields, default=_plain, skipkeys=True)))
    if (mended := redact(as_stored)) != as_stored:
        limit = conf.getint("core", "max_templated_field_length")
        cut = {name: value if len(str(value)) <= limit else str(value)[:limit] for name, value in mended.items()}
        set_rendered_fields(cut)


def _plain(value: Any) -> Any:
    return value.to_dict() if type(value).__module__.startswith("kubernetes") else str(value)
