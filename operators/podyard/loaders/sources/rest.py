"""The source for a REST API. All its pages are one item, and pages with a predictable URL are prefetched."""

import json
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count, islice
from pathlib import Path

from podyard.loaders.errors import LoadError, NoInputError, TerminalError
from podyard.loaders.formats.options import ReadOptions
from podyard.loaders.items import File, Item, Source
from podyard.loaders.sources import urls
from podyard.loaders.sources.error_responses import reported_error
from podyard.loaders.sources.http_client import HttpClient, HttpStatusError, Request, SavedResponse
from podyard.loaders.sources.pages import Page
from podyard.loaders.sources.pagination_validator import PaginationValidator
from podyard.loaders.sources.paginators import PAGINATORS, ChainedPaginator, PageNumberPaginator, Paginator
from podyard.loaders.sources.spec import RestSource, SinglePage


class RestApi(Source):
    per_interval = True

    def __init__(self, spec: RestSource, options: ReadOptions) -> None:
        self._spec = spec
        self._options = options
        self._request = Request(urls.with_params(spec.url, spec.params), spec.method, spec.body)
        self._name = urls.without_query(spec.url)
        self._client = HttpClient(spec, options.limits.unpacked_bytes, spec.requests_per_second)
        self._pool = ThreadPoolExecutor(spec.concurrency)
        self._file_numbers = count()

    def items(self) -> list[Item]:
        body = "" if self._spec.body is None else json.dumps(self._spec.body, sort_keys=True)
        return [Item(urls.request_key(self._request.url, body), self._fetch)]

    def close(self) -> None:
        self._client.limiter.stop()
        self._pool.shutdown(cancel_futures=True)
        self._client.close()

    def _fetch(self, folder: Path) -> list[File]:
        folder.mkdir()
        paging = self._spec.paging
        try:
            if paging is None or isinstance(paging, SinglePage):
                sent = self._submit(self._request, self._name, folder)
                page = self._page(self._name, sent, None, beside_rows=paging is None)
                if paging is None:
                    page.check_is_only_page("Set `paging`")
                files = [page.file] if page.is_large or page.rows else []
            else:
                paginator = PAGINATORS[paging.kind](self._request, paging)
                # The server's total does not apply to a load that starts after the first row.
                total_path = "" if (getattr(paging, "start", 0) or 0) > 1 else paging.total_path
                validator = PaginationValidator(total_path, self._spec.max_pages)
                files = list(self._fetch_pages(paginator, validator, folder))
        finally:
            self.close()  # Prefetches past the last page may still be running.
        if not files:
            raise NoInputError(f"no input: {self._name} returned no rows")
        return files

    def _fetch_pages(self, paginator: Paginator, validator: PaginationValidator, folder: Path) -> Iterator[File]:
        pending = deque([(paginator.first, self._submit(paginator.first, f"{self._name} page 1", folder))])
        for number in count(1):
            try:
                page = self._page(f"{self._name} page {number}", pending.popleft()[1], validator.rows_path)
            except HttpStatusError as error:
                if not isinstance(paginator, ChainedPaginator) and validator.is_past_the_end(error.status):
                    break
                raise
            if not validator.add(page):
                break
            if page.rows:
                yield page.file
            parallel = max(self._spec.concurrency >> self._client.limiter.pauses, 1) if validator.expects_more else 1
            requests = paginator.after(page)
            if (following := next(requests, None)) is None:
                break
            if number > self._spec.max_pages:
                raise TerminalError(f"{self._name} has more than max_pages ({self._spec.max_pages}) pages")
            if pending and pending[0][0] != following:
                for _, mispredicted in pending:
                    mispredicted.cancel()
                pending.clear()
            wanted = [following, *islice(requests, parallel - 1)]
            for position, request in islice(enumerate(wanted, number + 1), len(pending), None):
                pending.append((request, self._submit(request, f"{self._name} page {position}", folder)))
        validator.check_nothing_missing(self._name)
        if isinstance(paginator, PageNumberPaginator) and not validator.is_complete:
            for outside, remedy in paginator.neighbours(number):
                name = f"{self._name} page {outside}"
                if self._has_new_rows(paginator.numbered(outside), name, validator, folder):
                    raise TerminalError(f"{name} has rows that would be missed. {remedy}")

    def _has_new_rows(self, request: Request, name: str, validator: PaginationValidator, folder: Path) -> bool:
        try:
            response = self._client.fetch(request, name, folder / "outside", retry=False)
            page = Page(name, response, self._options, validator.rows_path)
            if reported_error(page.envelope, beside_rows=True):
                return False
            return bool(page.rows) and not page.lacks_row_list and not validator.has_seen(page)
        except LoadError:
            return False  # Many servers answer with an error for a page that does not exist.

    def _submit(self, request: Request, name: str, folder: Path) -> Future[SavedResponse]:
        return self._pool.submit(self._client.fetch, request, name, folder / str(next(self._file_numbers)))

    def _page(self, name: str, sent: Future[SavedResponse], rows_path: str | None, beside_rows: bool = True) -> Page:
        page = Page(name, sent.result(), self._options, rows_path)
        page.check_no_error(self._client.credentials.mask, beside_rows=beside_rows)
        return page
