"""Helpers for URLs. A query is never shown, as it may hold a secret, and never re-encoded, as it may be signed."""

import hashlib
import re
from collections.abc import Callable, Mapping
from urllib.parse import unquote_plus, urlencode, urlsplit

_CREDENTIAL = re.compile(r"(access_?|auth_?|private_)?token|api[_-]?key|password|(client_)?secret|sig(nature)?", re.I)
_SIGNATURE = re.compile(r"(x-amz-|x-goog-)?sig(nature)?", re.I)
_SIGNING = re.compile(
    r"x-(amz|goog)-.*|expires|awsaccesskeyid|googleaccessid|key-pair-id|policy|s[eiprstv]|sip|spr|srt|sk([eostv]|[ot]id)",
    re.I,
)


def origin(url: str) -> tuple[str, str, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)


def without_query(url: str) -> str:
    """Returns the URL without its login and query, which is safe to log and store."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}{parts.path}"


def request_key(url: str, body: str = "") -> str:
    """Identifies a request by its URL and a hash of its query and body. Tokens and signatures are not hashed."""
    pairs = query_pairs(url)
    signed = any(_SIGNATURE.fullmatch(name) for name, _ in pairs)
    rest = [pair for pair in pairs if not (is_credential(pair[0]) or (signed and _SIGNING.fullmatch(pair[0])))]
    digest = hashlib.sha256(repr((sorted(rest), body)).encode()).hexdigest()[:16]
    return f"{without_query(url)}#{digest}" if rest or body else without_query(url)


def is_credential(name: str) -> bool:
    return _CREDENTIAL.fullmatch(name) is not None


def query_pairs(url: str) -> list[tuple[str, str]]:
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
