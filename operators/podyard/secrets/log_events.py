"""structlog processors that make a task's log event safe to write. They mask a text before they cut it."""

from collections.abc import MutableMapping
from typing import Any

from podyard.secrets.masking import redact

MAX_TEXT_CHARACTERS = 1_000_000
# Longer than any spelling of a secret, so that one which spans the cut is still recognised.
_MASKED_PAST_THE_CUT = 400_000


def cut_long_texts(_logger: object, _level: str, event: MutableMapping[str, Any]) -> MutableMapping[str, Any]:
    for key, value in event.items():
        if isinstance(value, str) and len(value) > MAX_TEXT_CHARACTERS:
            notice = f" [Podyard cut this text of {len(value):,} characters. The limit is {MAX_TEXT_CHARACTERS:,}.]"
            masked = redact(value[: MAX_TEXT_CHARACTERS + _MASKED_PAST_THE_CUT])
            event[key] = masked[: MAX_TEXT_CHARACTERS - len(notice)] + notice
    return event
