from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def read_ahead(pieces: Iterator[T], count: int = 1) -> Generator[T, None, None]:
    """Make the next pieces while the caller works on this one. Arrow frees the GIL for both."""
    pool = ThreadPoolExecutor(1)
    try:
        coming = deque(pool.submit(next, pieces, None) for _ in range(count))
        while (piece := coming.popleft().result()) is not None:
            coming.append(pool.submit(next, pieces, None))
            yield piece
    finally:
        pool.shutdown(cancel_futures=True)
