"""The source for objects in S3 or GCS."""

import shutil
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from pyarrow import fs

from podyard.loaders.errors import TerminalError, TransientError
from podyard.loaders.items import File, Item, Source
from podyard.loaders.sources.globbing import FileTree, FolderEntry, has_wildcard, split_pattern
from podyard.loaders.sources.spec import FileSource
from podyard.loaders.sources.storage import filesystem, translate_errors

_CHUNK_BYTES = 8 * 2**20
_MIN_AGE_FOR_STAMP = 5
"""An object younger than this many seconds gets no `Item.stamp`, because S3's times can miss a quick overwrite."""


class BucketObjects(Source, FileTree):
    concurrency = 4

    def __init__(self, spec: FileSource) -> None:
        self._location = spec.path
        self._scheme = spec.path.partition("://")[0].lower()
        with translate_errors(spec.path):
            self._files, self._path = filesystem(spec.path, spec.storage)
        self._listing: dict[str, dict[FolderEntry, None]] | None = None

    def items(self) -> Iterator[Item]:
        bucket, _, path = self._path.partition("/")
        with translate_errors(self._location):
            is_folder = not path or (not has_wildcard(path) and self._type(self._path) == fs.FileType.Directory)
            root, pattern = split_pattern(f"{self._path}/**" if is_folder else self._path)
            if pattern[1:] or pattern == ["**"]:
                self._listing = self._list_recursively(root)
            entries = self.find(root, pattern)
        with suppress(OSError):  # The credentials may give access to only one prefix of the bucket.
            if not entries and self._type(bucket) == fs.FileType.NotFound:
                raise TerminalError(f"{self._location}: there is no such bucket")
        for entry in entries:
            key = f"{self._scheme}://{entry.path}"
            stamp = entry.version if time.time() - entry.modified > _MIN_AGE_FOR_STAMP else None
            yield Item(key, partial(self._fetch, key, entry.path), stamp)

    def children(self, folder: str) -> Sequence[FolderEntry]:
        return self._list(folder, recursive=False) if self._listing is None else list(self._listing[folder])

    def child(self, folder: str, name: str) -> FolderEntry | None:
        if self._listing is not None:
            return next((entry for entry in self._listing[folder] if entry.name == name), None)
        info = self._files.get_file_info(f"{folder}/{name}")
        return _entry(info) if info.is_file else None

    def _list_recursively(self, root: str) -> dict[str, dict[FolderEntry, None]]:
        """Returns each folder's entries from one listing. Folders are derived from the names, as GCS lists none."""
        listing: dict[str, dict[FolderEntry, None]] = defaultdict(dict)
        for entry in self._list(root, recursive=True):
            while len(entry.path) > len(root):
                parent = entry.path.rpartition("/")[0]
                listing[parent][entry] = None
                entry = FolderEntry(parent, is_folder=True)
        return listing

    def _list(self, folder: str, *, recursive: bool) -> list[FolderEntry]:
        selector = fs.FileSelector(folder, allow_not_found=True, recursive=recursive)
        return [_entry(info) for info in self._files.get_file_info(selector) if info.is_file]

    def _type(self, path: str) -> fs.FileType:
        return self._files.get_file_info(path).type

    def _fetch(self, key: str, path: str, target: Path) -> list[File]:
        with translate_errors(key):
            # Each chunk is a separate request, so an upload during the download would mix two objects.
            with self._files.open_input_stream(path, compression=None) as stream, target.open("wb") as copy:
                before = stream.metadata().get("ETag")
                shutil.copyfileobj(stream, copy, _CHUNK_BYTES)
            if self._scheme == "s3":
                with self._files.open_input_stream(path, compression=None) as stream:
                    if stream.metadata().get("ETag") != before:
                        raise TransientError(f"{key} was replaced while it was being read")
        return [File(key, target)]


def _entry(info: fs.FileInfo) -> FolderEntry:
    return FolderEntry(info.path, False, f"{info.size}:{info.mtime_ns}", info.size, (info.mtime_ns or 0) / 1e9)
