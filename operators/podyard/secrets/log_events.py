"""structlog processors that make a task's log event safe to write. They mask a text before they truncate it."""

from collections.abc import MutableMapping
from typing import Any

from podyard.secrets.masking import redact

MAX_TEXT_CHARACTERS = 1_000_000
# This margin is longer than any encoded secret, so that a secret which spans the cut is still masked.
_MASKING_MARGIN = 400_000
_MAX_DEPTH = 50


def cut_long_texts(_logger: object, _level: str, event: MutableMapping[str, Any]) -> MutableMapping[str, Any]:
    for key, value in event.items():
        if isinstance(value, str) and len(value) > MAX_TEXT_CHARACTERS:
            notice = f" [Podyard cut this text of {len(value):,} characters. The limit is {MAX_TEXT_CHARACTERS:,}.]"
            masked = redact(value[: MAX_TEXT_CHARACTERS + _MASKING_MARGIN])
            event[key] = masked[: MAX_TEXT_CHARACTERS - len(notice)] + notice
    return event


def escape_surrogates(_logger: object, _level: str, event: MutableMapping[str, Any]) -> MutableMapping[str, Any]:
    """Airflow cannot encode a traceback that holds a lone surrogate, and the task's process would crash on it."""
    if "exception" in event:
        event["exception"] = _escaped(event["exception"], _MAX_DEPTH)
    return event


def _escaped(value: Any, depth: int) -> Any:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict) and depth:
        return {key: _escaped(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple) and depth:
        return [_escaped(item, depth - 1) for item in value]
    return value
