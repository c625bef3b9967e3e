"""A reply as a page of rows, and the checks that every reply gets."""

import re
from dataclasses import dataclass
from functools import cached_property

from podyard.loaders.errors import TerminalError
from podyard.loaders.formats.options import ReadOptions
from podyard.loaders.formats.pages import count_records
from podyard.loaders.items import File
from podyard.loaders.sources.envelope import MISSING, Envelope, ends
from podyard.loaders.sources.media import described
from podyard.loaders.sources.web import Reply

_LARGE = 4 * 2**20
_WEB_PAGE = re.compile(rb"\s*<(!doctype html|html)", re.I)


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
        if "html" in content_type and _WEB_PAGE.match(ends(self.reply.path)[0]):
            raise TerminalError(f"{self.name} is a web page, not data: perhaps a login form")
        return described(self.name, self.reply.path, content_type)

    @cached_property
    def envelope(self) -> Envelope:
        return Envelope(self.reply, self.file, self.options.encoding)

    @cached_property
    def rows(self) -> int:
        records = MISSING if self.rows_at is None else self.envelope.at(self.rows_at)
        if records is None or (isinstance(records, list) and self.envelope.is_json):
            return len(records or ())
        return count_records(self.file, self.options)

    @property
    def is_stray(self) -> bool:
        """It holds something, but not where the rows belong: a message, most likely."""
        return self.rows_at is not None and self.rows > 0 and self.envelope.at(self.rows_at) is MISSING

    def place_of_rows(self) -> str | None:
        if self.rows_at is None and self.options.records != "." and len(lists := self.envelope.lists()) == 1:
            [(path, records)] = lists.items()
            # The reader's count confirms the place. Of XML, the envelope keeps only the last two records.
            return path if len(records) == (self.rows if self.envelope.is_json else min(self.rows, 2)) else None
        return self.rows_at

    @property
    def is_large(self) -> bool:
        return self.reply.path.stat().st_size > _LARGE

    def require_whole(self, remedy: str) -> None:
        """Refuse a reply that is plainly the first page of several."""
        envelope = (
            Envelope(self.reply, self.file, self.options.encoding, outline=True) if self.is_large else self.envelope
        )
        more, pointer = envelope.has_more(), envelope.pointer()
        if pointer and more is not False:
            sign = f"names a next page in {pointer}"
        elif more or (envelope.total_pages() or 0) > 1:
            sign = "says that there are more pages"
        elif not self.is_large and (total := envelope.total()) and total > self.rows:
            sign = f"holds {self.rows} rows of {total}"
        else:
            return
        raise TerminalError(f"{self.name} {sign}. {remedy}, or paging.kind=single to load this reply alone.")
