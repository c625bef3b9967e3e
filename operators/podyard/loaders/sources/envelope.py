"""What a reply says around its rows: a next link, a cursor, a total.

The reply is parsed here only to steer the paging. The rows go to the reader as the bytes that came.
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
from podyard.loaders.sources.web import Reply

MISSING: Any = object()

_ABOUT_PAGES = re.compile(r"meta(data)?|pag(e|es|er|ing|ination|einfo)|links?|cursors?|responsemetadata|info")
_NEXT = re.compile(
    r"(odata)?next(page)?(ur[li]|link|href|cursor|token|offset|key|marker|number|recordsurl|cursormark)?"
    r"|continuation(token)?|(end)?cursor|after"
)
_MORE = re.compile(r"has(more|next)(page|pages|results|items)?|more(results|available)|istruncated")
_TOTAL = re.compile(r"total(count|elements|items|records|results|rows|entries|size)?|(odata)?count|numfound")
_PAGES = re.compile(r"totalpages|pagecount|lastpage|pages")
_PAGING_TAG = re.compile(r'[<:"](next|has_?more|continuation|cursor)', re.I)
_JSON_LINES = re.compile(r"\}\r?\n\{")
_END = 8192
_NOTHING = ("", "0", "false", "null", "none")


class Envelope:
    def __init__(self, reply: Reply, file: File, encoding: str | None, *, outline: bool = False) -> None:
        """An `outline` is made from the reply's two ends, and knows nothing of the rows."""
        self._reply = reply
        self._digest = hashlib.sha256()
        self.is_json = False
        self._document = self._parse(file, encoding or file.encoding, outline)
        self._fields = list(_fields(self._document, ""))

    def at(self, path: str) -> Any:
        """The value at a dotted path, in which a number counts in a list, or in the header `header:NAME`."""
        if path.startswith("header:"):
            return self._reply.headers.get(path.removeprefix("header:"), MISSING)
        return _dig(self._document, path)

    def pointer(self) -> str | None:
        """Where the reply names a next page, if it does."""
        if self._reply.next_link:
            return "its Link header"
        for header in ("X-Next-Page", "X-Next-Cursor"):
            if is_set(self._reply.headers.get(header)):
                return f"`header:{header}`"
        return next(
            (f"`{path}`" for path, name, value in self._fields if _NEXT.fullmatch(name) and is_set(value)), None
        )

    def has_more(self) -> bool | None:
        return next((is_set(value) for _, name, value in self._fields if _MORE.fullmatch(name)), None)

    def total(self) -> int | None:
        """The largest that is stated, because `count` may be the page's own."""
        headers = [self._reply.headers.get(name) for name in ("X-Total-Count", "X-Total", "X-WP-Total")]
        headers.append(self._reply.headers.get("Content-Range", "").rpartition("/")[2])
        return _largest([*headers, *(value for _, name, value in self._fields if _TOTAL.fullmatch(name))])

    def total_pages(self) -> int | None:
        headers = [self._reply.headers.get(name) for name in ("X-Total-Pages", "X-WP-TotalPages")]
        return _largest([*headers, *(value for _, name, value in self._fields if _PAGES.fullmatch(name))])

    def error(self) -> str | None:
        """Some APIs report a failure with status 200."""
        for name in ("error", "errors") if isinstance(self._document, dict) else ():
            if is_set(value := self._document.get(name)) and str(value).lower() not in ("ok", "success"):
                return str(value)
        return None

    def lists(self) -> dict[str, list[Any]]:
        """The outermost lists of records, by path."""
        return dict(_lists(self._document, ""))

    def fingerprint(self) -> bytes:
        """Equal for two replies with the same rows, whatever time or page number stands beside them."""
        digest = self._digest.copy()
        lists = list(self.lists().values())
        # Several times as fast as repr. Later versions of the format depend on reference counts.
        digest.update(marshal.dumps(lists, 2) if lists else self._reply.path.read_bytes())
        return digest.digest()

    def _parse(self, file: File, encoding: str | None, outline: bool) -> Any:
        """MISSING for whatever is not one JSON or XML document. If it should be one, the reader says what is wrong."""
        head, tail = (end.decode(encoding or "utf-8", "ignore").lstrip("\ufeff") for end in ends(file.path))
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
            # Of a long run of like elements only the last two are kept, so that memory stays flat.
            earlier = element.getprevious()
            earlier = None if earlier is None or earlier.tag != element.tag else earlier.getprevious()
            if earlier is not None and earlier.tag == element.tag and not earlier.get("rel"):
                self._digest.update(etree.tostring(earlier))
                element.getparent().remove(earlier)
        root = events.root
        # A path may start with the root's name or below it.
        return _as_json(root) | {"": _local(root.tag)} if len(root) or root.attrib else None


def ends(path: Path) -> tuple[bytes, bytes]:
    with path.open("rb") as stream:
        head = stream.read(_END)
        stream.seek(max(path.stat().st_size - _END, 0))
        return head, stream.read()


def _outline(head: str, tail: str) -> Any:
    """The document without its long list: the two ends, joined at the first brackets that make it whole."""
    for opening, closing in product(list(re.finditer(r"\[", head))[:5], re.finditer(r"\]", tail)):
        with suppress(ValueError):
            return json.loads(head[: opening.end()] + tail[closing.start() :], parse_float=str)
    return MISSING


def is_set(value: Any) -> bool:
    return value is not MISSING and bool(value) and str(value).lower() not in _NOTHING


def _dig(node: Any, path: str) -> Any:
    """A name may itself hold a dot, as `@odata.nextLink` does."""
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
    return _dig(child, rest) if rest else child


def _relation(link: Any) -> Any:
    return link.get("rel", link.get("relation")) if isinstance(link, dict) else None


def _fields(node: Any, prefix: str, about_pages: bool = True) -> Iterator[tuple[str, str, Any]]:
    """Path, plain name and value of each field at the top, beside a list, or in an object that is about paging."""
    if not isinstance(node, dict) or prefix.count(".") > 4:
        return
    about_pages |= any(isinstance(value, list) for value in node.values())
    for key, value in node.items():
        name = re.sub(r"[^a-z]", "", key.lower())
        if about_pages:
            yield f"{prefix}{key}", name, value
        if name in ("link", "links") and isinstance(value, list):
            value = {str(_relation(link)): link for link in value}
        elif name in ("link", "links") and _relation(value) == "next":
            yield f"{prefix}{key}", "next", value
        yield from _fields(value, f"{prefix}{key}.", _ABOUT_PAGES.fullmatch(name) is not None)


def _lists(node: Any, path: str) -> Iterator[tuple[str, list[Any]]]:
    if isinstance(node, list) and node and isinstance(node[0], dict | list):
        yield path.removeprefix("."), node
    elif isinstance(node, dict):
        for key, value in node.items():
            if not _ABOUT_PAGES.fullmatch(key.strip("_").lower()):
                yield from _lists(value, f"{path}.{key}")


def _largest(values: list[Any]) -> int | None:
    return max(
        (int(value) for value in values if isinstance(value, int | str) and str(value).isdecimal()), default=None
    )


def _as_json(element: Any) -> Any:
    fields: dict[str, list[Any]] = {_local(name): [value] for name, value in element.attrib.items()}
    for child in element.iterchildren("*"):
        fields.setdefault(_local(child.tag), []).append(_as_json(child))
    text = (element.text or "").strip()
    if text and fields:
        fields["#text"] = [text]
    return {name: values if values[1:] else values[0] for name, values in fields.items()} or text or None


def _local(name: str) -> str:
    return name.rpartition("}")[2]
