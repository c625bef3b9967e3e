"""Bringing a source's items to the local disk, each at most once, and telling them by their content."""

import hashlib
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from podyard.loaders.errors import TransientError
from podyard.loaders.items import File, Item, Source


@dataclass(eq=False)
class Input:
    item: Item
    key: str
    scratch: Path
    files: Sequence[File] = ()
    digest: str = ""
    """Empty until fetched."""
    _versions: list[tuple[int, ...]] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(size for size, *_ in self._versions)

    def fetch(self) -> None:
        self.files = self.item.fetch(self.scratch)
        self._versions = [_version(file.path) for file in self.files]
        digests = [_sha256(file.path) for file in self.files]
        self.digest = digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()

    def check_unchanged(self) -> None:
        """A local file is read in place, so what was read might not be what was hashed."""
        if self._versions != [_version(file.path) for file in self.files]:
            raise TransientError(f"{self.key} changed while it was being read")


def fetch_all(inputs: Iterable[Input], source: Source) -> None:
    missing = [each for each in inputs if not each.digest]
    if source.concurrency == 1 or len(missing) == 1:
        for each in missing:
            each.fetch()
        return
    pool = ThreadPoolExecutor(source.concurrency)
    try:
        list(pool.map(Input.fetch, missing))
    except BaseException:
        source.close()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _version(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ino


def _sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
