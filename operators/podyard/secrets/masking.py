"""Keeps known secrets out of whatever leaves a task.

Airflow's masker serves rendered fields and is the only channel to the supervisor, which writes the task's log. But it
skips short values, keys, bytes and deep structures, and of two secrets that begin alike it may match the shorter.
So each process also keeps its own list, which `redact` and `holds_secret` search exactly.
"""

import json
import re
import sys
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any

from podyard.secrets.spellings import base64_spellings, spellings

MASK = "***"
# The chart's `[logging] min_length_masked_secret`. A shorter secret is masked only as a whole word.
MIN_LENGTH = 4
_LONGEST_WORD = 12
_SHORTEST_NUMBER = 6
_SCRAP = 6
_BASE64_RUN = re.compile(rf"[A-Za-z0-9+/_-]{{{_SCRAP},}}")
# The most that Secret Manager holds. Airflow shows the adapter every Variable, secret or not.
_LONGEST_ADAPTED = 64 * 1024
_NEVER_SECRET = frozenset({"", "true", "false", "yes", "no", "none", "null", "airflow"})
# Marks a message to `adapter`, which is not told whether Airflow takes a value for a secret.
_DECLARATION = "podyard-secrets:"

# Replaced whole, so that a thread that logs never sees them change.
_known: frozenset[str] = frozenset()
_tails: frozenset[str] = frozenset()
_scraps: frozenset[str] = frozenset()
_learning = threading.RLock()


def mask(*secrets: str) -> None:
    """Hide these, in every spelling, for the rest of the task."""
    wanted = sorted({secret for secret in secrets if secret.strip().lower() not in _NEVER_SECRET})
    if not wanted:
        return
    _learn(wanted)
    if "airflow" in sys.modules:
        from airflow.sdk.log import mask_secret

        mask_secret([_DECLARATION + json.dumps(wanted), *(secret for secret in wanted if len(secret) >= MIN_LENGTH)])


def adapter(value: str) -> Iterable[str]:
    """Airflow's `[logging] secret_mask_adapter`."""
    if value.startswith(_DECLARATION):
        _learn(json.loads(value.removeprefix(_DECLARATION)))
        return _known | _tails
    return spellings(value) if len(value) <= _LONGEST_ADAPTED else ()


def redact(value: Any) -> Any:
    """A copy of text, or of a structure, with every secret replaced. Call it before cutting or wrapping the text."""
    if isinstance(value, str):
        return airflow_redact(_hide(value))
    if isinstance(value, Mapping):
        return {redact(key): redact(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        kind = list if isinstance(value, list) else tuple if isinstance(value, tuple) else set
        return kind(map(redact, value))
    for text in _texts(value):
        if (hidden := redact(text)) != text:
            return hidden
    return value


def holds_secret(value: Any) -> bool:
    """Whether to refuse a value. A secret that may be there by chance counts only as a whole word."""
    texts = list(_texts(value))
    joined = "\0".join(texts)
    if "\n" in joined:
        joined += "\0" + re.sub(r"\r?\n", "", joined)
    if any(_spans(joined, _known, as_word=lambda form: len(form) < (_LONGEST_WORD if form.isalpha() else 8))):
        return True
    return airflow_redact(joined, "") != joined and any(map(_holds_airflows_secret, texts))


def airflow_redact(value: Any, replacement: str = MASK, name: str | None = None) -> Any:
    """What Airflow's masker alone makes of a value. A loader's process has none."""
    log = sys.modules.get("airflow.sdk.log")
    return log.redact(value, name, replacement=replacement) if log else value


def knows_secrets() -> bool:
    return bool(_known)


def redact_event(_logger: object, _level: str, event: MutableMapping[str, Any]) -> MutableMapping[str, Any]:
    """A structlog processor that runs after Airflow's masker, and hides what that has left."""
    if _known:
        for key in event.keys() - {"timestamp", "level", "lineno", "_record", "_from_structlog", "exc_info"}:
            try:
                if _may_show_secret(event[key]):
                    event[key] = redact(event[key])
            except Exception:
                # A value that holds itself, or cannot be printed, must neither fail the task nor go unchecked.
                event[key] = MASK
    return event


def _learn(secrets: list[str]) -> None:
    global _known, _tails, _scraps
    with _learning:
        if new := {form for secret in secrets for form in spellings(secret)} - _known:
            _known |= new
            _tails = _find_tails(_known)
            encoded = {form for secret in secrets for form in base64_spellings(secret)}
            _scraps |= {form[at : at + _SCRAP] for form in encoded for at in range(len(form) - _SCRAP + 1)}


def _find_tails(known: frozenset[str]) -> frozenset[str]:
    """What Airflow's masker leaves of a secret when it matches a shorter one at its start."""
    patterns = {form for form in known if len(form) >= MIN_LENGTH}
    tails: set[str] = set()
    while True:
        ordered = sorted(patterns | {tail for tail in tails if len(tail) >= MIN_LENGTH})
        found = {
            longer.removeprefix(start)
            for index, start in enumerate(ordered)
            for longer in ordered[index + 1 : bisect_right(ordered, start + chr(sys.maxunicode))]
        }
        if found <= tails:
            return frozenset(tails)
        tails |= found


def _stumps() -> list[str]:
    return [MASK + tail for tail in _tails if len(tail) < MIN_LENGTH]


def _may_show_secret(value: Any) -> bool:
    text = "\0".join(_texts(value))
    return MASK in text or any(form in text for form in _known) or any(_cut_base64(text))


def _hide(text: str) -> str:
    parts: list[str] = []
    done = 0
    forms = [*_known, *_stumps()] if MASK in text else _known
    for start, end in sorted([*_spans(text, forms, as_word=lambda form: len(form) < MIN_LENGTH), *_cut_base64(text)]):
        if start > done or not parts:
            parts += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*parts, text[done:]])


def _spans(text: str, forms: Iterable[str], as_word: Callable[[str], bool]) -> Iterator[tuple[int, int]]:
    for form in forms:
        if form in text:
            pattern = rf"(?<!\w){re.escape(form)}(?!\w)" if as_word(form) else re.escape(form)
            yield from (match.span() for match in re.finditer(pattern, text))


def _cut_base64(text: str) -> Iterator[tuple[int, int]]:
    """The `base64` program breaks lines, so one of them may begin or end in the middle of a secret."""
    for run in _BASE64_RUN.finditer(text) if _scraps else ():
        if run[0][:_SCRAP] in _scraps or run[0][-_SCRAP:] in _scraps:
            yield run.span()


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        for item in value.items():
            yield from _texts(item)
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, int | float):
        if not isinstance(value, bool) and len(digits := str(value)) >= _SHORTEST_NUMBER:
            yield digits
    elif value is not None:
        yield from (repr(value), str(value))


def _holds_airflows_secret(text: str) -> bool:
    """Airflow alone knows what a DAG's own code gave to `mask_secret`."""
    rest = airflow_redact(text, "")
    matches = len(airflow_redact(text, "*")) - len(rest)
    return matches > 0 and (not rest or (len(text) - len(rest)) / matches >= _LONGEST_WORD)
