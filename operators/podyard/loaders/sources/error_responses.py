"""Detects a response that reports an error with status 200, as opposed to a record with a field such as `success`."""

import json
import re
from collections.abc import Iterator
from typing import Any

from podyard.loaders.sources.envelope import Envelope, is_set
from podyard.loaders.sources.status_fields import ERROR, STATUS, SUCCESS, is_status_field, normalize_name

_FAILED = re.compile(r"(\w+_)?(error|fail|failed|failure|denied)|[45]\d\d", re.IGNORECASE)
_OK = re.compile(r"ok|success(ful)?|no errors?|20\d", re.IGNORECASE)
_WRAPPER = re.compile(r"meta(data)?|head(er)?|body|response(header|status)?|status|result")


def reported_error(envelope: Envelope, *, beside_rows: bool) -> str | None:
    """Returns the status fields as JSON if they report an error. A response with rows counts only if `beside_rows`."""
    fields = list(_outer_fields(envelope.document))
    has_rows = any(
        not any(ERROR.fullmatch(normalize_name(key)) for key in path.split(".")) for path in envelope.lists()
    )
    if (has_rows and not beside_rows) or (not has_rows and _is_a_record(envelope.document, fields)):
        return None
    top = list(_outer_fields(envelope.document, nested=False))
    for name, value in top if has_rows else fields:
        # Beside rows, a status or an error count may describe the thing that the rows belong to.
        is_error = name in ("error", "errors") if has_rows else ERROR.fullmatch(name)
        if (
            (is_error and is_set(value) and not _OK.fullmatch(str(value)))
            or (SUCCESS.fullmatch(name) and str(value).lower() in ("false", "0"))
            or (STATUS.fullmatch(name) and not has_rows and (value is False or _FAILED.fullmatch(str(value))))
        ):
            return json.dumps({name: value for name, value in fields if is_status_field(name)}, ensure_ascii=False)
    return None


def _outer_fields(node: Any, *, nested: bool = True) -> Iterator[tuple[str, Any]]:
    """Yields the normalized name and value of each field at the top, and in the objects that wrap a status."""
    for key, value in node.items() if isinstance(node, dict) else ():
        if not key:  # The name of an XML root, such as `<error>`, counts as a field that is set.
            yield normalize_name(value), True
        elif nested and isinstance(value, dict) and _WRAPPER.fullmatch(normalize_name(key)):
            yield from _outer_fields(value)
        else:
            yield normalize_name(key), value


def _is_a_record(document: Any, fields: list[tuple[str, Any]]) -> bool:
    """A record has an id, or several values that are not status fields. The id in JSON-RPC is the request's."""
    if not isinstance(document, dict) or "jsonrpc" in document:
        return False
    own = [name for name, value in fields if not is_status_field(name) and isinstance(value, str | int) and value != ""]
    return "id" in own or len(own) - ("" in document) > 1
