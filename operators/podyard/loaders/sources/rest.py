"""All pages of an API's answer, as one item. Pages whose address can be foreseen are fetched ahead."""

import json
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count, islice
from pathlib import Path

from podyard.loaders.errors import LoadError, NoInputError, TerminalError
from podyard.loaders.formats.options import ReadOptions
from podyard.loaders.items import File, Item, Source
from podyard.loaders.sources import addresses
from podyard.loaders.sources.failures import reported_failure
from podyard.loaders.sources.pages import Page
from podyard.loaders.sources.paging import STYLES, Chain, PageNumbers, Style
from podyard.loaders.sources.spec import RestSource, SinglePage
from podyard.loaders.sources.tally import Tally
from podyard.loaders.sources.web import Call, RefusedError, Reply, Session


class Api(Source):
    per_interval = True

    def __init__(self, spec: RestSource, options: ReadOptions) -> None:
        self._spec = spec
        self._options = options
        self._call = Call(addresses.with_params(spec.url, spec.params), spec.method, spec.body)
        self._name = addresses.shown(spec.url)
        self._session = Session(spec, options.limits.unpacked_bytes, spec.requests_per_second)
        self._pool = ThreadPoolExecutor(spec.concurrency)
        self._serials = count()

    def items(self) -> list[Item]:
        body = "" if self._spec.body is None else json.dumps(self._spec.body, sort_keys=True)
        return [Item(addresses.identity(self._call.url, body), self._fetch)]

    def close(self) -> None:
        self._session.pace.stop()
        self._pool.shutdown(cancel_futures=True)
        self._session.close()

    def _fetch(self, folder: Path) -> list[File]:
        folder.mkdir()
        paging = self._spec.paging
        try:
            if paging is None or isinstance(paging, SinglePage):
                page = self._page(self._name, self._start(self._call, self._name, folder), beside_rows=paging is None)
                if paging is None:
                    page.require_whole("Set `paging`")
                files = [page.file] if page.is_large or page.rows else []
            else:
                style = STYLES[paging.kind](self._call, paging)
                # A total says nothing about a load that leaves out the first rows on purpose.
                total_path = "" if (getattr(paging, "start", 0) or 0) > 1 else paging.total_path
                files = list(self._walk(style, Tally(total_path, self._spec.max_pages), folder))
        finally:
            self.close()  # Guesses past the last page may still be under way.
        if not files:
            raise NoInputError(f"no input: {self._name} returned no rows")
        return files

    def _walk(self, style: Style, tally: Tally, folder: Path) -> Iterator[File]:
        ahead = deque([(style.first, self._start(style.first, f"{self._name} page 1", folder))])
        for number in count(1):
            try:
                page = self._page(f"{self._name} page {number}", ahead.popleft()[1], tally.rows_at)
            except RefusedError as error:
                if not isinstance(style, Chain) and tally.is_past_the_end(error.status):
                    break
                raise
            if not tally.add(page):
                break
            if page.rows:
                yield page.file
            width = max(self._spec.concurrency >> self._session.pace.pauses, 1) if tally.is_steady else 1
            calls = style.after(page)
            if (following := next(calls, None)) is None:
                break
            if number > self._spec.max_pages:
                raise TerminalError(f"{self._name} has more than max_pages ({self._spec.max_pages}) pages")
            if ahead and ahead[0][0] != following:
                for _, wrong_guess in ahead:
                    wrong_guess.cancel()
                ahead.clear()
            wanted = [following, *islice(calls, width - 1)]
            for position, call in islice(enumerate(wanted, number + 1), len(ahead), None):
                ahead.append((call, self._start(call, f"{self._name} page {position}", folder)))
        tally.require_all(self._name)
        if isinstance(style, PageNumbers) and not tally.is_complete:
            for outside, remedy in style.beyond(number):
                name = f"{self._name} page {outside}"
                if self._has_new_rows(style.numbered(outside), name, tally, folder):
                    raise TerminalError(f"{name} has rows that would be missed. {remedy}")

    def _has_new_rows(self, call: Call, name: str, tally: Tally, folder: Path) -> bool:
        try:
            reply = self._session.fetch(call, name, folder / "outside", retry=False)
            page = Page(name, reply, self._options, tally.rows_at)
            return not (
                reported_failure(page.envelope, beside_rows=True)
                or not page.rows
                or page.is_stray
                or tally.has_seen(page)
            )
        except LoadError:
            return False  # Which is how many servers take a page that they lack.

    def _start(self, call: Call, name: str, folder: Path) -> Future[Reply]:
        return self._pool.submit(self._session.fetch, call, name, folder / str(next(self._serials)))

    def _page(self, name: str, reply: Future[Reply], rows_at: str | None = None, *, beside_rows: bool = True) -> Page:
        page = Page(name, reply.result(), self._options, rows_at)
        page.require_no_failure(self._session.credentials.masked, beside_rows=beside_rows)
        return page
