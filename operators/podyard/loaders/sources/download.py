"""One file at a web address."""

from pathlib import Path

from podyard.loaders.errors import NoInputError, TerminalError
from podyard.loaders.formats.options import ReadOptions
from podyard.loaders.items import File, Item, Source
from podyard.loaders.sources import addresses
from podyard.loaders.sources.pages import Page
from podyard.loaders.sources.spec import HttpSource
from podyard.loaders.sources.web import Call, RefusedError, Session


class Download(Source):
    def __init__(self, spec: HttpSource, options: ReadOptions) -> None:
        self._url = addresses.with_params(spec.url, spec.params)
        self._options = options
        self._session = Session(spec, options.limits.unpacked_bytes)

    def items(self) -> list[Item]:
        return [Item(addresses.identity(self._url), self._fetch)]

    def close(self) -> None:
        self._session.close()

    def _fetch(self, target: Path) -> list[File]:
        name = addresses.shown(self._url)
        try:
            page = Page(name, self._session.fetch(Call(self._url), name, target), self._options)
        except RefusedError as error:
            raise (NoInputError if error.status in (404, 410) else TerminalError)(str(error)) from None
        page.require_no_failure(self._session.credentials.masked, beside_rows=False)
        page.require_whole("Set kind=rest and either `paging`")
        return [page.file]
