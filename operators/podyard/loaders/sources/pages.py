"""A reply as a page of rows, and the checks that every reply gets."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from podyard.loaders.errors import TerminalError
from podyard.loaders.formats.options import ReadOptions
from podyard.loaders.formats.pages import count_records
from podyard.loaders.items import File
from podyard.loaders.sources.envelope import MISSING, Envelope, ends
from podyard.loaders.sources.failures import reported_failure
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

    def require_no_failure(self, masked: Callable[[str], str], *, beside_rows: bool) -> None:
        """`records` may say that the document itself is the row, or that its errors are the rows."""
        if self.is_large or self.options.records == "errors" or (self.options.records == "." and not self.rows_at):
            return
        if failure := reported_failure(self.envelope, beside_rows=beside_rows):
            has_rows = not reported_failure(self.envelope, beside_rows=False)
            remedy = "paging.kind=single to load its rows" if has_rows else "records=. to load it as a row"
            raise TerminalError(f"{self.name} reports an error: {masked(failure)[:200]}. If it is none, set {remedy}.")

    def require_whole(self, remedy: str) -> None:
        """Refuse a reply that is plainly the first page of several."""
        if sign := self._sign_of_more():
            raise TerminalError(f"{self.name} {sign}. {remedy}, or paging.kind=single to load this reply alone.")

    def _sign_of_more(self) -> str | None:
        envelope = (
            Envelope(self.reply, self.file, self.options.encoding, outline=True) if self.is_large else self.envelope
        )
        more, pointer, total = envelope.has_more(), envelope.pointer(), envelope.total()
        wraps_rows = self.options.records != "." and (self.is_large or self._wraps_rows())
        unfinished = envelope.is_unfinished() if wraps_rows and more is None else None
        # A feed of changes gives a cursor with its last page too, from which a later call can go on.
        is_finished = more is False or (unfinished is False and "next" not in (pointer or "").lower())
        if self.reply.next_link and more is not False:
            is_finished = False
        if pointer and not is_finished:
            return f"names a next page in {pointer}"
        if more or unfinished or (envelope.total_pages() or 0) > 1:
            return "says that there are more pages"
        rows = None if self.is_large or not (total or wraps_rows) else self.rows
        if total and rows is not None and total > rows:
            return f"holds {rows} rows of {total}"
        if is_finished or not wraps_rows or envelope.states_a_total() or envelope.total_pages():
            return None
        if token := envelope.token(rows):
            return f"names a next page in {token}"
        return f"holds {rows} rows, which is its limit" if rows and envelope.is_filled_to_its_limit(rows) else None

    def _wraps_rows(self) -> bool:
        """Whether the document holds a list of rows, and is not itself one record."""
        document = self.envelope.document
        if not isinstance(document, dict) or self.envelope.is_one_record:
            return False
        if self.envelope.lists() or self.options.records:
            return True
        # A page with one row has no list in XML, and a filtered page in JSON may have an empty one.
        kind = list if self.envelope.is_json else dict
        return any(isinstance(value, kind) for value in document.values())
