"""Keeps secrets out of pod specs and exceptions. Every Airflow process imports this module, so it imports little."""

import traceback
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from podyard.secrets.errors import SecretLeak
from podyard.secrets.masking import holds_secret, redact

_AIRFLOW_KEYS = {"dag_id", "task_id", "run_id", "map_index", "try_number"}


def refuse_secret_in_pod(pod: Any) -> None:
    """Raises if a pod holds a secret. Anyone who may list pods can read it, and Airflow logs a failed pod's spec."""
    for place, value in _free_text_fields(pod):
        if holds_secret(value):
            raise SecretLeak(
                f"The pod's {redact(place)} holds a secret, so the pod was not created. "
                "Use PodOperator, which passes secrets outside the pod's spec."
            )


def guard_callbacks(task: Any) -> None:
    """Adds a first callback that masks the exception, so that the task's own callbacks see no secret."""
    for kind in ("on_failure_callback", "on_retry_callback"):
        callbacks = getattr(task, kind, None) or []
        callbacks = list(callbacks) if isinstance(callbacks, list | tuple) else [callbacks]
        if callbacks and callbacks[0] is not _mask_exception:
            setattr(task, kind, [_mask_exception, *callbacks])


def scrub(error: BaseException, seen: set[int] | None = None) -> None:
    """Masks an exception and its causes in place, so that it keeps its type and traceback."""
    seen = set() if seen is None else seen
    if id(error) in seen:
        return
    seen.add(id(error))
    for name in ("args", "strerror", "filename", "filename2", "msg", "text", *vars(error)):
        # An attribute may be missing, read-only or infinitely recursive.
        with suppress(Exception):
            if (masked := redact(value := getattr(error, name))) != value:
                setattr(error, name, masked)
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for linked in (error.__cause__, error.__context__, *members):
        if linked is not None:
            scrub(linked, seen)


def _mask_exception(context: Any) -> None:
    error = context.get("exception")
    if not isinstance(error, BaseException):
        return
    scrub(error)
    shown = "".join([*traceback.format_exception(error), repr(error)])
    # An exception written in C, or with a `__str__` of its own, cannot always be changed.
    if holds_secret(shown):
        replacement = RuntimeError(redact(f"{type(error).__name__}: {error}"))
        context["exception"] = replacement.with_traceback(error.__traceback__)


def _free_text_fields(pod: Any) -> Iterator[tuple[str, object]]:
    for kind, entries in (("label", pod.metadata.labels), ("annotation", pod.metadata.annotations)):
        yield from ((f"{kind} {key}", value) for key, value in (entries or {}).items() if key not in _AIRFLOW_KEYS)
    for container in [*(pod.spec.init_containers or []), *pod.spec.containers]:
        yield from ((f"variable {variable.name}", variable.value) for variable in container.env or [])
        yield "command", [container.command, container.args]
        probes = (container.lifecycle, container.startup_probe, container.liveness_probe, container.readiness_probe)
        yield "hook or probe", [probe.to_dict() for probe in probes if probe]
