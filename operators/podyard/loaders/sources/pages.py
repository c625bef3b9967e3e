"""A reply as a page of rows, and the checks that every reply gets."""

import re
from dataclasses import dataclass
from functools import cached_property

from podyard.loaders.errors import TerminalError
from podyard.loaders.formats.options import ReadOptions
from podyard.loaders.formats.pages import count_records
from podyard.loaders.items import File
from podyard.loaders.sources.envelope import MISSING, Envelope
from podyard.loaders.sources.media import described
from podyard.loaders.sources.web import Reply

_LARGE = 4 * 2**20
_EDGE = 4096
_WEB_PAGE = re.compile(rb"\s*<(!doctype html|html)", re.I)
_PAGING_WORDS = re.compile(rb"next|has_?more|continuation|cursor", re.I)


@dataclass
class Page:
    name: str
    reply: Reply
    options: ReadOptions
    rows_at: str | None = None
    """Where earlier pages had their rows, which tells an empty page from a document that is one row."""

    @cached_property
    def file(self) -> File:
        content_type = self.reply.headers.get("Content-Type", "")
        if "html" in content_type and _WEB_PAGE.match(self._edges()):
            raise TerminalError(f"{self.name} is a web page, not data: perhaps a login form")
        return described(self.name, self.reply.path, content_type)

    @cached_property
    def envelope(self) -> Envelope:
        return Envelope(self.reply, self.file, self.options.encoding)

    @cached_property
    def rows(self) -> int:
        if self.rows_at is not None and self.envelope.at(self.rows_at) in (None, []):
            return 0
        return count_records(self.file, self.options)

    @property
    def is_stray(self) -> bool:
        """It holds something, but not where the rows belong: a message, most likely."""
        return self.rows_at is not None and self.rows > 0 and self.envelope.at(self.rows_at) is MISSING

    def place_of_rows(self) -> str | None:
        if self.rows_at is None and self.options.records != "." and len(lists := self.envelope.lists()) == 1:
            [(path, records)] = lists.items()
            # On a page of one row, a longer list lies inside that row.
            return path if self.rows > 1 or len(records) == self.rows else None
        return self.rows_at

    @property
    def is_large(self) -> bool:
        return self.reply.path.stat().st_size > _LARGE

    def require_whole(self, remedy: str) -> None:
        """Refuse a reply that is plainly the first page of several. A large export is not parsed without cause."""
        envelope = Envelope(self.reply, self.file, None, parse=False)
        if not self.is_large or _PAGING_WORDS.search(self._edges()):
            envelope = self.envelope
        more, pointer = envelope.has_more(), envelope.pointer()
        if pointer and more is not False:
            sign = f"names a next page in {pointer}"
        elif more or (envelope.total_pages() or 0) > 1:
            sign = "says that there are more pages"
        elif not self.is_large and (total := envelope.total()) and self._is_text() and total > self.rows:
            sign = f"holds {self.rows} rows of {total}"
        else:
            return
        raise TerminalError(f"{self.name} {sign}. {remedy}, or paging.kind=single to load this reply alone.")

    def _is_text(self) -> bool:
        return self.file.format is not None or self._edges().lstrip()[:1] in (b"{", b"[", b"<")

    def _edges(self) -> bytes:
        with self.reply.path.open("rb") as stream:
            start = stream.read(_EDGE)
            stream.seek(max(self.reply.path.stat().st_size - _EDGE, len(start)))
            return start + stream.read()
