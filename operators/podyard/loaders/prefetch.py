"""Prefetches the values of an iterator on a background thread."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def read_ahead(pieces: Iterator[T], count: int = 1) -> Generator[T, None, None]:
    """Prepares the next `count` pieces while the caller works on one. This is parallel because Arrow frees the GIL."""
    pool = ThreadPoolExecutor(1)
    try:
        pending = deque(pool.submit(next, pieces, None) for _ in range(count))
        while (piece := pending.popleft().result()) is not None:
            pending.append(pool.submit(next, pieces, None))
            yield piece
    finally:
        pool.shutdown(cancel_futures=True)
