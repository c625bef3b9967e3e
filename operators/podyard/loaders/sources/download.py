"""The source for one file at an HTTP URL."""

from pathlib import Path

from podyard.loaders.errors import NoInputError, TerminalError
from podyard.loaders.formats.options import ReadOptions
from podyard.loaders.items import File, Item, Source
from podyard.loaders.sources import urls
from podyard.loaders.sources.http_client import HttpClient, HttpStatusError, Request
from podyard.loaders.sources.pages import Page
from podyard.loaders.sources.spec import HttpSource


class HttpDownload(Source):
    def __init__(self, spec: HttpSource, options: ReadOptions) -> None:
        self._url = urls.with_params(spec.url, spec.params)
        self._options = options
        self._client = HttpClient(spec, options.limits.unpacked_bytes)

    def items(self) -> list[Item]:
        return [Item(urls.request_key(self._url), self._fetch)]

    def close(self) -> None:
        self._client.close()

    def _fetch(self, target: Path) -> list[File]:
        name = urls.without_query(self._url)
        try:
            page = Page(name, self._client.fetch(Request(self._url), name, target), self._options)
        except HttpStatusError as error:
            raise (NoInputError if error.status in (404, 410) else TerminalError)(str(error)) from None
        page.check_no_error(self._client.credentials.mask, beside_rows=False)
        page.check_is_only_page("Set kind=rest and either `paging`")
        return [page.file]
