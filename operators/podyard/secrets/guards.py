"""Checks that Podyard's policies run. Every Airflow process imports this, so it stays light."""

import traceback
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from podyard.secrets.errors import SecretLeak
from podyard.secrets.masking import holds_secret, redact

_AIRFLOWS_MARKS = {"dag_id", "task_id", "run_id", "map_index", "try_number"}


def refuse_secret_in_pod(pod: Any) -> None:
    """Whoever may list pods reads a pod's spec, and Airflow logs it when the pod fails."""
    for place, value in _free_text(pod):
        if holds_secret(value):
            raise SecretLeak(
                f"The pod's {redact(place)} holds a secret, so the pod was not created. "
                "Use PodOperator, which hands secrets over outside the pod's spec."
            )


def guard_callbacks(task: Any) -> None:
    """Have the exception masked before any callback sees it."""
    for kind in ("on_failure_callback", "on_retry_callback"):
        callbacks = getattr(task, kind, None) or []
        callbacks = list(callbacks) if isinstance(callbacks, list | tuple) else [callbacks]
        if callbacks and callbacks[0] is not _mask_exception:
            setattr(task, kind, [_mask_exception, *callbacks])


def scrub(error: BaseException, seen: set[int] | None = None) -> None:
    """Mask an exception and its causes in place, so that it keeps its type and traceback."""
    seen = set() if seen is None else seen
    if id(error) in seen:
        return
    seen.add(id(error))
    for name in ("args", "strerror", "filename", "filename2", "msg", "text", *vars(error)):
        # Some attributes are missing, read-only or without end.
        with suppress(Exception):
            if (hidden := redact(value := getattr(error, name))) != value:
                setattr(error, name, hidden)
    for linked in _linked(error):
        scrub(linked, seen)


def _mask_exception(context: Any) -> None:
    error = context.get("exception")
    if not isinstance(error, BaseException):
        return
    scrub(error)
    shown = "".join([*traceback.format_exception(error), repr(error)])
    # An exception written in C, or with a `__str__` of its own, cannot always be changed.
    if holds_secret(shown):
        stand_in = RuntimeError(redact(f"{type(error).__name__}: {error}"))
        context["exception"] = stand_in.with_traceback(error.__traceback__)


def _linked(error: BaseException) -> list[BaseException]:
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    return [linked for linked in (error.__cause__, error.__context__, *members) if linked is not None]


def _free_text(pod: Any) -> Iterator[tuple[str, object]]:
    for kind, marks in (("label", pod.metadata.labels), ("annotation", pod.metadata.annotations)):
        yield from ((f"{kind} {key}", value) for key, value in (marks or {}).items() if key not in _AIRFLOWS_MARKS)
    for container in [*(pod.spec.init_containers or []), *pod.spec.containers]:
        yield from ((f"variable {variable.name}", variable.value) for variable in container.env or [])
        yield "command", [container.command, container.args]
        probes = (container.lifecycle, container.startup_probe, container.liveness_probe, container.readiness_probe)
        yield "hook or probe", [probe.to_dict() for probe in probes if probe]
