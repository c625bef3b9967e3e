"""Sends a task's exception to Sentry, masked. Airflow's own integration sends local variables and masks nothing."""

import traceback
from typing import Any

import sentry_sdk
from sentry_sdk.utils import walk_exception_chain

from podyard import settings
from podyard.secrets.masking import redact


def send_error(dsn: str, team: str, instance: Any, error: BaseException) -> None:
    chain = [_describe(each) for _, each, _ in walk_exception_chain((type(error), error, error.__traceback__)) if each]
    tags = {name: str(getattr(instance, name)) for name in ("dag_id", "task_id", "run_id", "try_number")}
    tags |= {"team": team, "state": instance.state.value}
    sentry = sentry_sdk.Client(dsn, environment=settings.current().environment, default_integrations=False)
    sentry.capture_event(redact({"level": "error", "exception": {"values": chain[::-1]}, "tags": tags}))
    sentry.close(timeout=3)


def _describe(error: BaseException) -> dict[str, Any]:
    frames = [
        {"filename": frame.filename, "function": frame.name, "lineno": frame.lineno, "context_line": frame.line}
        for frame in traceback.extract_tb(error.__traceback__)
    ]
    return {"type": type(error).__name__, "value": str(error), "stacktrace": {"frames": frames}}
