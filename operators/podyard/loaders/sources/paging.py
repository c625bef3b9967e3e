"""One small class for each way to ask for the next page.

A style only says which calls follow a page. Whether the end is believable is judged once, in `rest`.
"""

import copy
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any
from urllib.parse import urljoin, urlsplit

from podyard.loaders.errors import TerminalError
from podyard.loaders.sources import addresses, spec
from podyard.loaders.sources.envelope import MISSING, is_set
from podyard.loaders.sources.pages import Page
from podyard.loaders.sources.web import Call

_MAX_EMPTY = 100


class Style(ABC):
    first: Call

    @abstractmethod
    def after(self, page: Page) -> Iterator[Call]:
        """The call that follows this page, if any, and then guesses at those after it. Asked once for each page."""


class PageNumbers(Style):
    def __init__(self, call: Call, paging: spec.PageNumber) -> None:
        self._call = _with(call, paging, paging.size_param, paging.size) if paging.size else call
        self._paging = paging
        self._start = self._number = 1 if paging.start is None else paging.start
        self.first = self.numbered(self._number)

    def numbered(self, number: int) -> Call:
        return _with(self._call, self._paging, self._paging.param, number)

    def beyond(self, asked: int) -> Iterator[tuple[int, str]]:
        """The pages just outside the `asked` that were read, and what to say if one of them has rows."""
        if self._paging.start is None:
            yield 0, "Set paging.start=0 if the pages count from 0, and else paging.start=1."
        yield self._start + asked, "The page before it was empty or missing, which looked like the end."

    def after(self, page: Page) -> Iterator[Call]:
        # A short page ends nothing: the server may cap the size.
        self._number += 1
        return map(self.numbered, count(self._number) if page.rows or page.envelope.has_more() else ())


class Offsets(Style):
    def __init__(self, call: Call, paging: spec.Offset) -> None:
        self._call = _with(call, paging, paging.size_param, paging.size) if paging.size else call
        self._paging = paging
        self._offset = paging.start
        self.first = self._at(paging.start)

    def after(self, page: Page) -> Iterator[Call]:
        # By the rows that came, not by those asked for.
        self._offset += page.rows
        return map(self._at, count(self._offset, page.rows) if page.rows else ())

    def _at(self, offset: int) -> Call:
        return _with(self._call, self._paging, self._paging.param, offset)


class Chain(Style):
    """Each page names the next."""

    def __init__(self, call: Call, paging: spec.Linked) -> None:
        self.first = call
        self._stop_on_empty = paging.stop_on_empty
        self._seen = {repr(call)}
        self._empty = 0

    @abstractmethod
    def pointer(self, page: Page) -> Any:
        """The cursor or address, or MISSING."""

    def call(self, page: Page, pointer: Any) -> Call:
        if isinstance(pointer, dict):
            pointer = next((pointer[name] for name in ("href", "url", "link") if name in pointer), None)
        if not isinstance(pointer, str):
            raise TerminalError(f"{page.name}: `paging.path` does not lead to an address; is this a cursor?")
        here, there = urlsplit(page.reply.url), urlsplit(urljoin(page.reply.url, pointer))
        if here.scheme == "https" and there.scheme != "https":
            if there.netloc != here.netloc:
                raise TerminalError(f"{page.name} leads from HTTPS to {addresses.shown(there.geturl())}")
            there = there._replace(scheme="https")  # A server behind a proxy often does not know that it has TLS.
        return replace(self.first, url=there.geturl())

    def after(self, page: Page) -> Iterator[Call]:
        pointer = self.pointer(page)
        if pointer is MISSING and len(self._seen) == 1:
            page.require_whole("`paging` finds nothing there: correct it")
        # A page may be empty because the server filtered it, with more to come.
        self._empty = 0 if page.rows else self._empty + 1
        if not is_set(pointer) or page.envelope.has_more() is False or (self._empty and self._stop_on_empty):
            return
        if self._empty > _MAX_EMPTY:
            raise TerminalError(
                f"{page.name}: {_MAX_EMPTY} empty pages in a row, each naming another. If an empty page is the end, "
                "set paging.stop_on_empty=true."
            )
        call = self.call(page, pointer)
        if repr(call) not in self._seen:
            self._seen.add(repr(call))
            yield call
        elif page.rows:
            raise TerminalError(f"{page.name} repeats an earlier cursor or link, so the paging would never end")


class Cursors(Chain):
    def __init__(self, call: Call, paging: spec.Cursor) -> None:
        super().__init__(call, paging)
        self._paging = paging

    def pointer(self, page: Page) -> Any:
        return page.envelope.at(self._paging.path)

    def call(self, page: Page, pointer: Any) -> Call:
        return _with(self.first, self._paging, self._paging.param, pointer)


class NextUrls(Chain):
    def __init__(self, call: Call, paging: spec.NextUrl) -> None:
        super().__init__(call, paging)
        self._path = paging.path

    def pointer(self, page: Page) -> Any:
        return page.envelope.at(self._path)


class LinkHeaders(Chain):
    def pointer(self, page: Page) -> Any:
        return page.reply.next_link or MISSING


STYLES: dict[str, Any] = {
    "page": PageNumbers,
    "offset": Offsets,
    "cursor": Cursors,
    "next_url": NextUrls,
    "link": LinkHeaders,
}


def _with(call: Call, paging: spec.Positioned, name: str, value: Any) -> Call:
    """The call with one more parameter. In a body, a dotted name reaches into nested objects."""
    if paging.location == "query" or not isinstance(call.body, dict):
        text = value if isinstance(value, str) else json.dumps(value)
        return replace(call, url=addresses.with_params(call.url, {name: text}))
    node: Any = (body := copy.deepcopy(call.body))
    *parents, last = name.split(".")
    for parent in parents:
        node = node.setdefault(parent, {})
        if not isinstance(node, dict):
            raise TerminalError(f"cannot put {name} into the body: {parent} is not an object")
    node[last] = value
    return replace(call, body=body)
