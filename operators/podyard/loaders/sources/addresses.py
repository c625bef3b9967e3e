"""Web addresses. A query may hold a secret, so it is never shown; it may be signed, so it is never re-encoded."""

import hashlib
import re
from collections.abc import Callable, Mapping
from urllib.parse import unquote_plus, urlencode, urlsplit

_CREDENTIAL = re.compile(r"(access_?|auth_?|private_)?token|api[_-]?key|password|(client_)?secret|sig(nature)?", re.I)
_SIGNATURE = re.compile(r"(x-amz-|x-goog-)?sig(nature)?", re.I)
_SIGNED = re.compile(
    r"x-(amz|goog)-.*|expires|awsaccesskeyid|googleaccessid|key-pair-id|policy|s[eiprstv]|sip|spr|srt|sk([eostv]|[ot]id)",
    re.I,
)


def origin(url: str) -> tuple[str, str, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)


def shown(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}{parts.path}"


def identity(url: str, body: str = "") -> str:
    """Tells requests apart without showing their query. A new token or signature does not make another request."""
    signed = any(_SIGNATURE.fullmatch(name) for name, _ in query(url))
    rest = [pair for pair in query(url) if not (is_credential(pair[0]) or (signed and _SIGNED.fullmatch(pair[0])))]
    digest = hashlib.sha256(repr((sorted(rest), body)).encode()).hexdigest()[:16]
    return f"{shown(url)}#{digest}" if rest or body else shown(url)


def is_credential(name: str) -> bool:
    return _CREDENTIAL.fullmatch(name) is not None


def query(url: str) -> list[tuple[str, str]]:
    return [_decoded(pair) for pair in urlsplit(url).query.split("&") if pair]


def with_params(url: str, params: Mapping[str, object]) -> str:
    if not params:
        return url
    parts = urlsplit(without_params(url, lambda name, _: name in params))
    return parts._replace(query="&".join(filter(None, (parts.query, urlencode(params, doseq=True))))).geturl()


def without_params(url: str, unwanted: Callable[[str, str], bool]) -> str:
    parts = urlsplit(url)
    return parts._replace(query="&".join(p for p in parts.query.split("&") if not unwanted(*_decoded(p)))).geturl()


def _decoded(pair: str) -> tuple[str, str]:
    name, _, value = pair.partition("=")
    return unquote_plus(name), unquote_plus(value)
