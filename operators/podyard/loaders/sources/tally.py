"""Judging the end of an API's pages.

Stopping early and going round in circles both look like success, so the end is checked against everything that the
server has said: its totals, its "has more" flags, and the rows already seen.
"""

from podyard.loaders.errors import TerminalError
from podyard.loaders.sources.envelope import MISSING
from podyard.loaders.sources.pages import Page


class Tally:
    """What the pages so far add up to, beside what the server says that they should."""

    def __init__(self, total_path: str | None, max_pages: int) -> None:
        self._total_path = total_path
        self._max_pages = max_pages
        self._sizes: list[int] = []
        self._rows = 0
        self._seen: dict[bytes, int] = {}
        self._total: int | None = None
        self._total_pages: int | None = None
        self._has_more: bool | None = None
        self._points_on = self._is_unfinished = False
        self.rows_at: str | None = None

    @property
    def is_complete(self) -> bool:
        """A `count` that equals the first page's size may be only that."""
        return self._rows == self._total and (bool(self._total_path) or self._total != self._sizes[0])

    @property
    def is_steady(self) -> bool:
        """Whether more pages like the last are likely, so that they are worth asking for ahead."""
        return len(set(self._sizes[-2:])) == 1 and not self.is_complete and self._has_more is not False

    def has_seen(self, page: Page) -> bool:
        return page.envelope.fingerprint() in self._seen

    def add(self, page: Page) -> bool:
        """False if the page lies past the end."""
        number = len(self._sizes) + 1
        if page.is_stray:
            if self._looks_finished():
                return False
            raise TerminalError(f"{page.name} is not like the pages before it: it has no list at {page.rows_at!r}")
        self.rows_at = page.place_of_rows()
        if page.rows and (earlier := self._seen.setdefault(page.envelope.fingerprint(), number)) != number:
            if self._looks_finished():  # Some servers answer any page past the end with the last one, or the first.
                return False
            raise TerminalError(
                f"{page.name} repeats the rows of page {earlier}: the server ignores the paging parameter, or its "
                "cursor repeats. Check `paging`."
            )
        self._sizes.append(page.rows)
        self._rows += page.rows
        self._has_more, self._points_on = page.envelope.has_more(), page.envelope.pointer() is not None
        self._is_unfinished = bool(page.rows and self._has_more is None and page.envelope.is_unfinished())
        if page.rows or number == 1:
            self._note_totals(page)
        foreseen = (self._total or 0) / page.rows if number > 1 and page.rows == self._sizes[0] > 0 else 0
        if max(foreseen, self._total_pages or 0, number if page.rows else 0) > self._max_pages:
            raise TerminalError(f"{page.name}: there are more than max_pages ({self._max_pages}) pages")
        return True

    def is_past_the_end(self, status: int) -> bool:
        """A 400 after a full page may be the server's limit on depth, with rows still behind it."""
        if status in (404, 416) and self._sizes and not self._points_on and not self._has_more:
            return True
        return status in (400, 404, 416, 422) and bool(self._sizes) and self._looks_finished()

    def require_all(self, name: str) -> None:
        if self._total is not None and self._rows < self._total:
            raise TerminalError(
                f"{name} gave {self._rows} rows, but says that it has {self._total}. Check `paging`, and whether "
                "pages count from 0. If that number is not a count of rows, set paging.total_path to the right "
                "field, or to nothing."
            )
        if (
            self._has_more
            or (self._is_unfinished and not self.is_complete)
            or len(self._sizes) < (self._total_pages or 0)
        ):
            raise TerminalError(f"{name} says that there are more pages, but `paging` does not find them")

    def _looks_finished(self) -> bool:
        last_by_count = len(self._sizes) == self._total_pages
        return self.is_complete or last_by_count or self._has_more is False or self._sizes[-1] < self._sizes[0]

    def _note_totals(self, page: Page) -> None:
        total = None
        if self._total_path is None:
            total, self._total_pages = page.envelope.total(), page.envelope.total_pages()
        elif self._total_path:
            if (stated := page.envelope.at(self._total_path)) is MISSING or not str(stated).isdecimal():
                raise TerminalError(f"{page.name} has no number at paging.total_path ({self._total_path})")
            total = int(stated)
        # The smallest, so that rows added while the load runs do not fail it.
        self._total = min((each for each in (total, self._total) if each is not None), default=None)
