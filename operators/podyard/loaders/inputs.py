"""Lists a source's items as inputs, fetches each to the local disk at most once, and hashes its content."""

import hashlib
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from podyard.loaders.errors import NoInputError, TerminalError, TransientError
from podyard.loaders.items import File, Item, Source
from podyard.loaders.sources.local import local_path
from podyard.loaders.spec import LoadSpec, Shard

_SEARCH_OPTIONS = {"host", "share", "path", "folder", "sender", "subject", "since", "before", "unseen", "attachment"}
_BACKGROUND_HASH_BYTES = 8 * 2**20
_hasher = ThreadPoolExecutor(1)


@dataclass(eq=False)
class Input:
    """A source's item during one load, with its local files and SHA-256 digest once it is fetched."""

    item: Item
    key: str
    scratch: Path
    files: Sequence[File] = ()
    _digest: Future[str] | None = None
    _file_stats: list[tuple[int, ...]] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(size for size, *_ in self._file_stats)

    @property
    def is_fetched(self) -> bool:
        return self._digest is not None

    @property
    def digest(self) -> str:
        """Is empty until the fetch. A large file is hashed in the background, so this may wait."""
        return self._digest.result() if self._digest else ""

    def fetch(self) -> None:
        self.files = self.item.fetch(self.scratch)
        self._file_stats = [_file_stat(file.path) for file in self.files]
        if self.size > _BACKGROUND_HASH_BYTES:
            self._digest = _hasher.submit(_digest_of, self.files)
        else:
            self._digest = Future()
            self._digest.set_result(_digest_of(self.files))

    def check_unchanged(self) -> None:
        """Raises if a file changed after it was hashed, which can happen because local files are read in place."""
        if self._file_stats != [_file_stat(file.path) for file in self.files]:
            raise TransientError(f"{self.key} changed while it was being read")


def list_inputs(source: Source, spec: LoadSpec, scratch: Path) -> list[Input]:
    """Returns the source's items that belong to this process's shard."""
    if not (items := list(source.items())):
        search = spec.source.model_dump(mode="json", include=_SEARCH_OPTIONS, exclude_none=True)
        terms = ", ".join(f"{name}={value}" for name, value in search.items() if value is not False)
        raise NoInputError(f"no input: nothing matches {terms}")
    if spec.destination.kind == "parquet":
        # A source folder may hold the destination, whose files must not be loaded into it again.
        url = spec.destination.url
        destination_path = (url if url.startswith(("s3://", "gs://")) else local_path(url)).rstrip("/")
        if not (items := [item for item in items if not item.key.startswith(f"{destination_path}/")]):
            raise TerminalError(f"all that the source matches lies inside the destination, {url}")
    inputs = []
    for number, item in enumerate(items):
        # A file's name need not be valid Unicode, but its key is stored as text.
        key = item.key.encode(errors="backslashreplace").decode().replace("\0", "\\0")
        if source.per_interval and spec.owner:
            key = f"{spec.owner.task} {spec.owner.interval or spec.owner.run}"
        if in_shard(key, spec.shard):
            inputs.append(Input(item, key, scratch / str(number)))
    return inputs


def in_shard(key: str, shard: Shard | None) -> bool:
    return not shard or int.from_bytes(hashlib.sha256(key.encode()).digest()[:8]) % shard.count == shard.index


def fetch_all(inputs: Iterable[Input], source: Source) -> None:
    unfetched = [each for each in inputs if not each.is_fetched]
    if source.concurrency == 1 or len(unfetched) == 1:
        for each in unfetched:
            each.fetch()
        return
    pool = ThreadPoolExecutor(source.concurrency)
    try:
        list(pool.map(Input.fetch, unfetched))
    except BaseException:
        source.close()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _file_stat(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ino


def _digest_of(files: Sequence[File]) -> str:
    digests = [sha256_of(file.path) for file in files]
    return digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()


def sha256_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
