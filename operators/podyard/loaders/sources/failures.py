"""Tells a reply that reports a failure with status 200 from a record that merely has a field such as `success`."""

import json
import re
from collections.abc import Iterator
from typing import Any

from podyard.loaders.sources.envelope import Envelope, is_set, plain_name

_ERROR = re.compile(r"(has|is)?(error|err|fault|exception|failure)s?(message|msg|code|description|text|string)?")
_SUCCESS = re.compile(r"(is|was)?(ok|success|successful|succeeded)")
_STATUS = re.compile(r"(http|response|result)?(status|code|statuscode)|stat|result")
_FAILED = re.compile(r"(\w+_)?(error|fail|failed|failure|denied)|[45]\d\d", re.IGNORECASE)
_FINE = re.compile(r"ok|success(ful)?|no errors?|20\d", re.IGNORECASE)
_WRAPPER = re.compile(r"meta(data)?|head(er)?|body|response(header|status)?|status|result")
_ABOUT_THE_CALL = re.compile(
    r"(request|trace|correlation|log)id|.*(message|msg|code)s?|detail(s)?|description|reason|title|type|instance|info"
    r"|hint|help|path|method|time(stamp)?|took|retry.*|(api)?version|jsonrpc|doc.*url|count|total|"
)


def reported_failure(envelope: Envelope, *, beside_rows: bool) -> str | None:
    """What the reply says went wrong. `beside_rows` also counts a failure in a reply that has rows."""
    fields = list(_status_fields(envelope.document))
    has_rows = any(not _ERROR.fullmatch(plain_name(path.rpartition(".")[2])) for path in envelope.lists())
    if (has_rows and not beside_rows) or (not has_rows and _is_a_record(envelope.document, fields)):
        return None
    top = list(_status_fields(envelope.document, nested=False))
    for name, value in top if has_rows else fields:
        # Beside rows, a status or an error count may describe the thing that the rows belong to.
        is_error = name in ("error", "errors") if has_rows else _ERROR.fullmatch(name)
        if (
            (is_error and is_set(value) and not _FINE.fullmatch(str(value)))
            or (_SUCCESS.fullmatch(name) and str(value).lower() in ("false", "0"))
            or (_STATUS.fullmatch(name) and not has_rows and (value is False or _FAILED.fullmatch(str(value))))
        ):
            return json.dumps({name: value for name, value in fields if _is_status(name)}, ensure_ascii=False)
    return None


def _status_fields(node: Any, *, nested: bool = True) -> Iterator[tuple[str, Any]]:
    """The plain names and values of the fields at the top, and in the objects that wrap a status."""
    for key, value in node.items() if isinstance(node, dict) else ():
        if not key:  # The name of an XML root, such as `<error>`, counts as a field that is set.
            yield plain_name(value), True
        elif nested and isinstance(value, dict) and _WRAPPER.fullmatch(plain_name(key)):
            yield from _status_fields(value)
        else:
            yield plain_name(key), value


def _is_status(name: str) -> bool:
    return any(words.fullmatch(name) for words in (_ERROR, _SUCCESS, _STATUS, _ABOUT_THE_CALL))


def _is_a_record(document: Any, fields: list[tuple[str, Any]]) -> bool:
    """A record has an id, or several values that are not about the call. JSON-RPC's id is that of the call."""
    if not isinstance(document, dict) or "jsonrpc" in document:
        return False
    own = [name for name, value in fields if not _is_status(name) and isinstance(value, str | int) and value != ""]
    return "id" in own or len(own) - ("" in document) > 1
