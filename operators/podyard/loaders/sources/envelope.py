"""Reads an API response's envelope, which is the fields around its rows, such as a next link, a cursor or a total.

The response is parsed here only to control the paging. The reader gets the rows as the bytes that the server sent.
The patterns below match the names that APIs commonly use, after `normalize_name`.
"""

import hashlib
import json
import marshal
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from podyard.loaders.items import File
from podyard.loaders.sources import urls
from podyard.loaders.sources.http_client import SavedResponse
from podyard.loaders.sources.status_fields import normalize_name

MISSING: Any = object()

_PAGING_OBJECT = re.compile(
    r"meta(data)?|pag(e|es|er|ing|ination)(info|context|meta|metadata)?|links?|cursors?|responsemetadata|(result)?info"
)
_NEXT = re.compile(
    r"(odata)?next(page|results?|records?|batch|start|starting|continuation|max|after)?"
    r"(ur[li]|link|href|path|cursor|token|offset|key|marker|number|cursormark|id|index|position|after|at|set)?"
    r"|continuation(token)?|(end)?cursor|after"
)
_TOKEN = re.compile(
    r"(page|paging|pagination|continuation|continue|resumption|scroll|after|query)"
    r"(token|id|key|marker|cursor|state|locator|ur[li])|continue|marker|bookmark|lastevaluatedkey|s(earch|tarting)after"
)
_ROWS = "results?|records?|items|data|pages?|rows|entries|elements"
_MORE = re.compile(
    rf"(has|is)(more|next)({_ROWS})?|more({_ROWS})(available|incollection|remain|remaining)?|moreavailable|istruncated"
)
_LAST = re.compile(r"islast(page|batch)?|lastpage|endof(stream|list|results|data)")
# A record may have a field with one of these names too, so they count only beside a list of rows.
_UNFINISHED = re.compile(r"more|truncated|(is)?(partial|incomplete)(results?)?|exceededtransferlimit")
_FINISHED = re.compile(r"(is)?(done|last|complete|finished|final)|eof")
_LIMIT = re.compile(r"limit|perpage|maxresults")
_TOTAL = re.compile(
    r"total(number(of)?)?(elements|items?|records?|results?|rows?|entries|hits|matches)?(count|size)?|(odata)?count"
    r"|numfound|nbhits|(record|result)s?total"
)
_PAGES = re.compile(r"(total|nb|num|numberof)?pages|(total)?pagecount|lastpage")
_PAGING_HEADER = re.compile(r"x-(?:ms-|pagination-)?(.+)", re.I)
_PAGING_TAG = re.compile(r'[<:"](next|(has_?)?more|is_?(truncated|last)|done|continuation|resumption|cursor)', re.I)
_JSON_LINES = re.compile(r"\}\r?\n\{")
_UTC_OFFSET = re.compile(r"(UTC|GMT|Z)?[-+]?[\d:.]*")
_HEAD_BYTES = 8192
_UNSET_VALUES = ("", "0", "false", "null", "none")


class Envelope:
    def __init__(self, response: SavedResponse, file: File, encoding: str | None, *, outline: bool = False) -> None:
        """With `outline`, only the start and end of a large response are parsed, so its rows are left out."""
        self._response = response
        self._digest = hashlib.sha256()
        self.is_json = False
        self.document = self._parse(file, encoding or file.encoding, outline)
        has_id = isinstance(self.document, dict) and "id" in self.document
        self.is_one_record = self.is_json and has_id and not _may_hold_rows(self.document)
        """If true, a field such as `next` or `total` belongs to the record, and is not about paging."""
        self._fields = [] if self.is_one_record else list(_fields(self.document, ""))
        for header, value in response.headers.items():
            name = normalize_name(match[1]) if (match := _PAGING_HEADER.fullmatch(header)) else ""
            if _NEXT.fullmatch(name) or _MORE.fullmatch(name):
                self._fields.append((f"header:{header}", name, value))

    def at(self, path: str) -> Any:
        """Returns the value at a dotted path or in the header `header:NAME`. A number in a path indexes a list."""
        if path.startswith("header:"):
            return self._response.headers.get(path.removeprefix("header:"), MISSING)
        return _follow_path(self.document, path)

    def next_page_field(self) -> str | None:
        """Names the header or field that points to a next page, for a message. None if there is none."""
        if self._response.next_link:
            return "its Link header"
        paths = (f"`{path}`" for path, name, value in self._fields if _NEXT.fullmatch(name) and is_set(value))
        return next(paths, None)

    def continuation_field(self, rows: int | None) -> str | None:
        """Names a field that holds a continuation token or offset, although its name does not contain "next"."""
        has_time_zone = any("zone" in name for _, name, _ in self._fields)
        for path, name, value in self._fields:
            if not is_set(value) or self._is_in_request(value):
                continue
            if name == "offset" and str(value).isdecimal():
                if not has_time_zone and int(value) >= (rows or 1):
                    return f"`{path}`"
            elif _TOKEN.fullmatch(name) or (name == "offset" and not _UTC_OFFSET.fullmatch(str(value))):
                return f"`{path}`"
        return None

    def has_more(self) -> bool | None:
        """Reads a flag whose name can only be about paging, such as `has_more`. None if there is no such flag."""
        for _, name, value in self._fields:
            if _MORE.fullmatch(name):
                return is_set(value)
            if _LAST.fullmatch(name) and (flag := _flag(value)) is not None:
                return not flag
        return None

    def is_unfinished(self) -> bool | None:
        """Reads a flag such as `done`. It may be about something else, so it never ends the paging."""
        flags = [
            flag == bool(_UNFINISHED.fullmatch(name))
            for _, name, value in self._fields
            if _UNFINISHED.fullmatch(name) or _FINISHED.fullmatch(name)
            if (flag := _flag(value, digits=name in ("more", "truncated"))) is not None
        ]
        return any(flags) if flags else None

    def is_at_server_limit(self, rows: int) -> bool:
        """Whether the response has as many rows as a limit that the server chose, and no field for a next page."""
        if any(_NEXT.fullmatch(name) for _, name, _ in self._fields):
            return False
        limits = (value for _, name, value in self._fields if _LIMIT.fullmatch(name))
        return any(str(limit) == str(rows) and not self._is_in_request(limit) for limit in limits)

    def total(self) -> int | None:
        """Returns the largest stated number of rows, because a `count` may be that of this page only."""
        headers = [self._response.headers.get(name) for name in ("X-Total-Count", "X-Total", "X-WP-Total")]
        headers.append(self._response.headers.get("Content-Range", "").rpartition("/")[2])
        return _largest([*headers, *(value for _, name, value in self._fields if _TOTAL.fullmatch(name))])

    def states_a_total(self) -> bool:
        """Whether the body states a total. A `count` is not one, because it may be that of this page only."""
        totals = [value for _, name, value in self._fields if name != "count" and _TOTAL.fullmatch(name)]
        return _largest(totals) is not None

    def total_pages(self) -> int | None:
        headers = [self._response.headers.get(name) for name in ("X-Total-Pages", "X-WP-TotalPages")]
        return _largest([*headers, *(value for _, name, value in self._fields if _PAGES.fullmatch(name))])

    def lists(self) -> dict[str, list[Any]]:
        """Returns the outermost lists of records, by path."""
        return dict(_lists(self.document, ""))

    def fingerprint(self) -> bytes:
        """Returns a hash of the rows alone, so that a timestamp or page number in the envelope does not change it."""
        digest = self._digest.copy()
        lists = list(self.lists().values())
        # marshal is several times as fast as repr. Its output after version 2 depends on reference counts.
        digest.update(marshal.dumps(lists, 2) if lists else self._response.path.read_bytes())
        return digest.digest()

    def _is_in_request(self, value: Any) -> bool:
        return any(given == str(value) for _, given in urls.query_pairs(self._response.url))

    def _parse(self, file: File, encoding: str | None, outline: bool) -> Any:
        """Returns MISSING unless the body is one valid JSON or XML document. The reader reports syntax errors."""
        head, tail = (end.decode(encoding or "utf-8", "ignore").lstrip("\ufeff") for end in head_and_tail(file.path))
        start = head.lstrip()[:1]
        with suppress(ValueError, SyntaxError, RecursionError, LookupError):
            if start == "<" and (not outline or _PAGING_TAG.search(head + tail)):
                return self._parse_xml(file, encoding)
            if start in ("{", "[") and file.format != "jsonl" and not _JSON_LINES.search(head):
                self.is_json = True
                if outline:
                    return _outline(head, tail)
                return json.loads(file.path.read_text(encoding or "utf-8").lstrip("\ufeff"), parse_float=str)
        return MISSING

    def _parse_xml(self, file: File, encoding: str | None) -> Any:
        from lxml import etree

        events = etree.iterparse(str(file.path), resolve_entities=False, encoding=encoding)
        for _, element in events:
            # Only the last two of consecutive elements with one tag are kept, so that memory use does not grow.
            earlier = element.getprevious()
            earlier = None if earlier is None or earlier.tag != element.tag else earlier.getprevious()
            if earlier is not None and earlier.tag == element.tag and not earlier.get("rel"):
                self._digest.update(etree.tostring(earlier))
                element.getparent().remove(earlier)
        root = events.root
        # The root's name is kept under the empty key, because a path may start with that name or below it.
        return _as_json(root) | {"": _local_name(root.tag)} if len(root) or root.attrib else None


def head_and_tail(path: Path) -> tuple[bytes, bytes]:
    with path.open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
        stream.seek(max(path.stat().st_size - _HEAD_BYTES, 0))
        return head, stream.read()


def _outline(head: str, tail: str) -> Any:
    """Parses a document without its long list, by joining its two ends at the first brackets that give valid JSON."""
    for opening, closing in product(list(re.finditer(r"\[", head))[:5], re.finditer(r"\]", tail)):
        with suppress(ValueError):
            return json.loads(head[: opening.end()] + tail[closing.start() :], parse_float=str)
    return MISSING


def is_set(value: Any) -> bool:
    return value is not MISSING and bool(value) and str(value).lower() not in _UNSET_VALUES


def _may_hold_rows(node: Any) -> bool:
    if isinstance(node, list):
        return not node or isinstance(node[0], dict | list)
    return isinstance(node, dict) and any(map(_may_hold_rows, node.values()))


def _flag(value: Any, *, digits: bool = False) -> bool | None:
    spellings = {"true": True, "false": False, "yes": True, "no": False} | ({"1": True, "0": False} if digits else {})
    return spellings.get(str(value).lower()) if isinstance(value, str | int) else None


def _follow_path(node: Any, path: str) -> Any:
    """Follows a dotted path. A name may itself contain a dot, as `@odata.nextLink` does."""
    if node is None or (not path and isinstance(node, list)):
        return node
    if isinstance(node, dict) and path in node:
        return node[path]
    head, _, rest = path.partition(".")
    if isinstance(node, dict):
        child = node.get(head, node.get(head.removeprefix("@"), node if node.get("") == head else MISSING))
    elif isinstance(node, list) and re.fullmatch(r"-?\d+", head):
        child = node[int(head)] if -len(node) <= int(head) < len(node) else None
    elif isinstance(node, list):
        child = next((link for link in node if _relation(link) == head), MISSING)
    else:
        return MISSING
    return _follow_path(child, rest) if rest else child


def _relation(link: Any) -> Any:
    return link.get("rel", link.get("relation")) if isinstance(link, dict) else None


def _fields(node: Any, prefix: str, is_paging_object: bool = True) -> Iterator[tuple[str, str, Any]]:
    """Yields the path, normalized name and value of each field at the top, beside a list, or in a paging object."""
    if not isinstance(node, dict) or prefix.count(".") > 4:
        return
    is_paging_object |= any(isinstance(value, list) for value in node.values())
    for key, value in node.items():
        name = normalize_name(key)
        if is_paging_object:
            yield f"{prefix}{key}", name, value
        if name in ("link", "links") and isinstance(value, list):
            value = {str(_relation(link)): link for link in value}
        elif name == "total" and is_paging_object and isinstance(value, dict) and "relation" in value:
            yield f"{prefix}{key}.value", name, value.get("value")  # Elasticsearch
        elif name in ("link", "links") and _relation(value) == "next":
            yield f"{prefix}{key}", "next", value
        yield from _fields(value, f"{prefix}{key}.", _PAGING_OBJECT.fullmatch(name) is not None)


def _lists(node: Any, path: str) -> Iterator[tuple[str, list[Any]]]:
    if isinstance(node, list) and node and isinstance(node[0], dict | list):
        yield path.removeprefix("."), node
    elif isinstance(node, dict):
        for key, value in node.items():
            if not _PAGING_OBJECT.fullmatch(key.strip("_").lower()):
                yield from _lists(value, f"{path}.{key}")


def _largest(values: list[Any]) -> int | None:
    numbers = (int(value) for value in values if isinstance(value, int | str) and str(value).isdecimal())
    return max(numbers, default=None)


def _as_json(element: Any) -> Any:
    fields: dict[str, list[Any]] = {_local_name(name): [value] for name, value in element.attrib.items()}
    for child in element.iterchildren("*"):
        fields.setdefault(_local_name(child.tag), []).append(_as_json(child))
    text = (element.text or "").strip()
    if text and fields:
        fields["#text"] = [text]
    return {name: values if values[1:] else values[0] for name, values in fields.items()} or text or None


def _local_name(name: str) -> str:
    return name.rpartition("}")[2]
