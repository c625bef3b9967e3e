"""Lists the encodings in which a secret can appear in text: JSON, URL, HTML, shell, base64 and others."""

import base64
import html
import json
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import product
from urllib.parse import quote, quote_plus

# A secret up to this length is also matched when escaped twice. A longer one, such as a key, is matched by line.
_MAX_NESTED_LENGTH = 200


def _json(text: str) -> str:
    return json.dumps(text)[1:-1]


def _repr(text: str) -> str:
    """Escapes the text as `repr` does inside a longer string that has both kinds of quote."""
    return repr("'\"" + text)[4:-1]


def _utf8(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


# A secret is often already inside JSON, a `repr` or a URI when it is encoded once more.
_INNER_ESCAPES: tuple[Callable[[str], str], ...] = (
    str,
    _json,
    _repr,
    lambda text: quote(_utf8(text), safe=""),
    lambda text: quote_plus(_utf8(text)),
)
_ESCAPES: tuple[Callable[[str], str], ...] = (
    *_INNER_ESCAPES,
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    # Jinja's `tojson`.
    lambda text: _json(text).translate({ord(char): f"\\u{ord(char):04x}" for char in "<>&'"}),
    lambda text: repr(text)[1:-1],
    lambda text: repr(b"'\"" + _utf8(text))[5:-1],
    lambda text: repr(_utf8(text))[2:-1],
    lambda text: quote(_utf8(text)),
    html.escape,
    # Jinja's `escape`.
    lambda text: html.escape(text).replace("&quot;", "&#34;").replace("&#x27;", "&#39;"),
    # Inside single quotes: for a shell, in a shell's trace, and in SQL or YAML.
    lambda text: text.replace("'", "'\"'\"'"),
    lambda text: text.replace("'", "'\\''"),
    lambda text: text.replace("'", "''"),
)


@lru_cache(maxsize=256)
def encoded_forms(secret: str) -> frozenset[str]:
    # Output is logged a line at a time, without the white space at its end.
    pieces = {line.strip() for line in secret.splitlines() if any(map(str.isalnum, line))}
    if len(secret) <= _MAX_NESTED_LENGTH or not pieces:
        pieces = _inner_forms(secret).union(*map(_inner_forms, pieces))
    escaped = {escape(piece) for piece in pieces for escape in _ESCAPES}
    hexadecimal = {_utf8(form).hex() for form in _inner_forms(secret) if len(form) >= 4}
    return frozenset((escaped | hexadecimal | {*base64_forms(secret)}) - {""})


def base64_forms(secret: str) -> Iterator[str]:
    """Yields the base64 characters that depend on the secret alone, for each of its three alignments in longer data."""
    for data, encode in product(map(_utf8, _inner_forms(secret)), (base64.b64encode, base64.urlsafe_b64encode)):
        if len(data) < 6:
            yield encode(data).decode()
        for before, shared in ((0, 0), (1, 2), (2, 3)):
            core = encode(bytes(before) + data).decode()[shared : (before + len(data)) * 4 // 3]
            if len(core) >= 4:
                yield core


def _inner_forms(secret: str) -> set[str]:
    escapes = _INNER_ESCAPES if len(secret) <= _MAX_NESTED_LENGTH else (str, _json)
    return {escape(secret.strip()) for escape in escapes}
