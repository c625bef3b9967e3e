"""Objects in S3 or GCS."""

import shutil
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from pyarrow import fs

from podyard.loaders.errors import TransientError
from podyard.loaders.items import File, Item, Source
from podyard.loaders.sources.globbing import Entry, Tree, split
from podyard.loaders.sources.spec import FileSource
from podyard.loaders.sources.storage import explained, filesystem

_CHUNK = 8 * 2**20
_SAME_MOMENT = 5
"""S3 keeps times to the second, so an object this young could be replaced without its time changing."""


class Bucket(Source, Tree):
    concurrency = 4

    def __init__(self, spec: FileSource) -> None:
        self._location = spec.path
        self._scheme = spec.path.partition("://")[0].lower()
        with explained(spec.path):
            self._files, self._path = filesystem(spec.path, spec.storage)
        self._listed: dict[str, list[Entry]] | None = None

    def items(self) -> Iterator[Item]:
        root, pattern = split(self._path if "/" in self._path else f"{self._path}/**")
        with explained(self._location):
            if pattern[0] == "**":  # One listing of everything, not one for each folder.
                self._listed = defaultdict(list)
                for entry in self._list(root, recursive=True):
                    self._listed[entry.path.rpartition("/")[0]].append(entry)
            entries = self.find(root, pattern)
        for entry in entries:
            key = f"{self._scheme}://{entry.path}"
            stamp = entry.version if time.time() - entry.modified > _SAME_MOMENT else None
            yield Item(key, partial(self._fetch, key, entry.path), stamp)

    def children(self, folder: str) -> Sequence[Entry]:
        return self._list(folder, recursive=False) if self._listed is None else self._listed[folder]

    def child(self, folder: str, name: str) -> Entry | None:
        info = self._files.get_file_info(f"{folder}/{name}")
        return None if info.type == fs.FileType.NotFound else _entry(info)

    def _list(self, folder: str, *, recursive: bool) -> list[Entry]:
        selector = fs.FileSelector(folder, allow_not_found=True, recursive=recursive)
        return [_entry(info) for info in self._files.get_file_info(selector)]

    def _fetch(self, key: str, path: str, target: Path) -> list[File]:
        with explained(key):
            # Each chunk is a request of its own, so a new upload meanwhile would give parts of two objects.
            with self._files.open_input_stream(path, compression=None) as stream, target.open("wb") as copy:
                before = stream.metadata().get("ETag")
                shutil.copyfileobj(stream, copy, _CHUNK)
            if self._scheme == "s3":
                with self._files.open_input_stream(path, compression=None) as stream:
                    if stream.metadata().get("ETag") != before:
                        raise TransientError(f"{key} was replaced while it was being read")
        return [File(key, target)]


def _entry(info: fs.FileInfo) -> Entry:
    modified = (info.mtime_ns or 0) / 1e9
    return Entry(info.path.rstrip("/"), not info.is_file, f"{info.size}:{info.mtime_ns}", info.size or 0, modified)
