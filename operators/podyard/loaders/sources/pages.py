"""Counts an HTTP response's rows, and checks its envelope (the fields around them) for an error or for more pages."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from podyard.loaders.errors import TerminalError
from podyard.loaders.formats.files import count_records
from podyard.loaders.formats.options import ReadOptions
from podyard.loaders.items import File
from podyard.loaders.sources.content_types import typed_file
from podyard.loaders.sources.envelope import MISSING, Envelope, head_and_tail
from podyard.loaders.sources.error_responses import reported_error
from podyard.loaders.sources.http_client import SavedResponse

_LARGE_BYTES = 4 * 2**20
_WEB_PAGE = re.compile(rb"\s*<(!doctype html|html)", re.I)


@dataclass
class Page:
    name: str
    response: SavedResponse
    options: ReadOptions
    rows_path: str | None = None
    """The dotted path of the row list in earlier pages. It tells an empty page from a document that is one row."""

    @cached_property
    def file(self) -> File:
        content_type = self.response.headers.get("Content-Type", "")
        if "html" in content_type and _WEB_PAGE.match(head_and_tail(self.response.path)[0]):
            raise TerminalError(f"{self.name} is a web page, not data. It may be a login form.")
        return typed_file(self.name, self.response.path, content_type)

    @cached_property
    def envelope(self) -> Envelope:
        return Envelope(self.response, self.file, self.options.encoding)

    @cached_property
    def rows(self) -> int:
        records = MISSING if self.rows_path is None else self.envelope.at(self.rows_path)
        if records is None or (isinstance(records, list) and self.envelope.is_json):
            return len(records or ())
        return count_records(self.file, self.options)

    @property
    def lacks_row_list(self) -> bool:
        """Whether the page has content, but no list where earlier pages had their rows. It is probably a message."""
        return self.rows_path is not None and self.rows > 0 and self.envelope.at(self.rows_path) is MISSING

    def find_rows_path(self) -> str | None:
        """Returns the `rows_path` for the pages after this one."""
        if self.rows_path is None and self.options.records != "." and len(lists := self.envelope.lists()) == 1:
            [(path, records)] = lists.items()
            # The list must be as long as the row count. For XML, `Envelope` keeps only a list's last two records.
            return path if len(records) == (self.rows if self.envelope.is_json else min(self.rows, 2)) else None
        return self.rows_path

    @property
    def is_large(self) -> bool:
        return self.response.path.stat().st_size > _LARGE_BYTES

    def check_no_error(self, mask: Callable[[str], str], *, beside_rows: bool) -> None:
        """Raises if the body reports an error, unless `records` selects the document or its errors as the rows."""
        if self.is_large or self.options.records == "errors" or (self.options.records == "." and not self.rows_path):
            return
        if failure := reported_error(self.envelope, beside_rows=beside_rows):
            has_rows = not reported_error(self.envelope, beside_rows=False)
            remedy = "paging.kind=single to load its rows" if has_rows else "records=. to load it as a row"
            raise TerminalError(f"{self.name} reports an error: {mask(failure)[:200]}. If it is not one, set {remedy}.")

    def check_is_only_page(self, remedy: str) -> None:
        """Raises if the response shows that it is the first page of several."""
        if sign := self._sign_of_more_pages():
            raise TerminalError(f"{self.name} {sign}. {remedy}, or paging.kind=single to load only this response.")

    def _sign_of_more_pages(self) -> str | None:
        """Returns why the response seems to have more pages, as the end of a sentence."""
        encoding = self.options.encoding
        envelope = Envelope(self.response, self.file, encoding, outline=True) if self.is_large else self.envelope
        more, pointer, total = envelope.has_more(), envelope.next_page_field(), envelope.total()
        wraps_rows = self.options.records != "." and (self.is_large or self._wraps_rows())
        unfinished = envelope.is_unfinished() if wraps_rows and more is None else None
        # A feed of changes gives a cursor with its last page too, from which a later load can continue.
        is_finished = more is False or (unfinished is False and "next" not in (pointer or "").lower())
        if self.response.next_link and more is not False:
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
        if token := envelope.continuation_field(rows):
            return f"names a next page in {token}"
        return f"holds {rows} rows, which is its limit" if rows and envelope.is_at_server_limit(rows) else None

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
