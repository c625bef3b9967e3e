"""The forms in which a secret turns up in text."""

import base64
import html
import json
from collections.abc import Callable, Iterator
from functools import lru_cache
from urllib.parse import quote, quote_plus

# Up to this length a secret is also matched whole, and under two escapes. A longer one goes line by line.
_SHORT = 200
# The `base64` program and mail break their lines here.
_BASE64_LINE = 76


def _json(text: str) -> str:
    return json.dumps(text)[1:-1]


def _repr(text: str) -> str:
    """As inside a longer string that has both kinds of quote."""
    return repr("'\"" + text)[4:-1]


def _bytes(text: str) -> str:
    return repr(b"'\"" + _utf8(text))[5:-1]


def _utf8(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


_ESCAPES: tuple[Callable[[str], str], ...] = (
    str,
    _json,
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    # Jinja's `tojson`.
    lambda text: _json(text).translate({ord(char): f"\\u{ord(char):04x}" for char in "<>&'"}),
    _repr,
    lambda text: repr(text)[1:-1],
    _bytes,
    lambda text: repr(_utf8(text))[2:-1],
    lambda text: quote(_utf8(text)),
    lambda text: quote(_utf8(text), safe=""),
    lambda text: quote_plus(_utf8(text)),
    html.escape,
    # Jinja's `escape`.
    lambda text: html.escape(text).replace("&quot;", "&#34;").replace("&#x27;", "&#39;"),
    # Inside single quotes: for a shell, in a shell's trace, and in SQL or YAML.
    lambda text: text.replace("'", "'\"'\"'"),
    lambda text: text.replace("'", "'\\''"),
    lambda text: text.replace("'", "''"),
)


@lru_cache(maxsize=256)
def spellings(secret: str) -> frozenset[str]:
    # Output is logged a line at a time, without the white space at its end.
    secret = secret.strip()
    pieces = {line.strip() for line in secret.splitlines() if any(map(str.isalnum, line))}
    encoded = {secret}
    if len(secret) <= _SHORT or not pieces:
        pieces = {escape(piece) for piece in pieces | {secret} for escape in (str, _json, _repr)}
        encoded.add(_json(secret))
    found = {escape(piece) for piece in pieces for escape in _ESCAPES}
    for text in encoded:
        found.update(_base64(_utf8(text)))
    if 4 <= len(secret) <= _SHORT:
        found.add(_utf8(secret).hex())
    return frozenset(found - {""})


def _base64(data: bytes) -> Iterator[str]:
    """The characters that `data` alone decides, at each of the three places that it can have in longer data."""
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        if len(data) < 6:
            yield encode(data).decode()
        for before, shared in ((0, 0), (1, 2), (2, 3)):
            core = encode(bytes(before) + data).decode()[shared : (before + len(data)) * 4 // 3]
            lines = (core[start : start + _BASE64_LINE] for start in range(0, len(core), _BASE64_LINE))
            yield from (line for line in lines if len(line) >= 4)
