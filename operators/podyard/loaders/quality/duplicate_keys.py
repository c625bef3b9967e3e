"""Counts duplicate keys exactly for the `unique` check, with an external merge sort through a temporary file.

Keys are sorted in runs, which are stored in blocks. Read back in the order of their first keys, the blocks bring equal
keys together, and every key below the next block's first can be counted and forgotten.
"""

import pickle
from tempfile import SpooledTemporaryFile

import pyarrow as pa
import pyarrow.compute as pc

RUN_BYTES = 4 * 2**20
BLOCKS_IN_A_RUN = 128
_HASH_ENTRY_BYTES = 24


class DuplicateKeyCounter:
    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(2**20)  # noqa: SIM115
        self._blocks: list[tuple[int | bytes, int]] = []
        self._buffer: list[pa.Array] = []
        self._buffer_bytes = self._keys = 0

    def add(self, columns: list[pa.ChunkedArray]) -> None:
        """Adds the keys of some rows. As in SQL, a key that contains a null is never a duplicate."""
        for keys in _keys(columns).drop_null().chunks:
            self._keys += len(keys)
            self._buffer.append(keys)
            self._buffer_bytes += keys.nbytes + _HASH_ENTRY_BYTES * len(keys)
            if self._buffer_bytes > RUN_BYTES:
                self._store_run()

    def count(self) -> int:
        """Returns how many rows have the key of an earlier row."""
        if self._blocks and self._buffer:
            self._store_run()
        distinct = 0
        for number, (first, offset) in enumerate(sorted(self._blocks), 1):
            if self._buffer and number % BLOCKS_IN_A_RUN == 0:
                keys = self._take_distinct()
                self._buffer = [keys.filter(pc.greater_equal(keys, pa.scalar(first, keys.type)))]
                distinct += len(keys) - len(self._buffer[0])
            self._file.seek(offset)
            self._buffer.append(pickle.load(self._file))
        return self._keys - distinct - (len(self._take_distinct()) if self._buffer else 0)

    def close(self) -> None:
        self._file.close()

    def _take_distinct(self) -> pa.Array:
        buffered, self._buffer, self._buffer_bytes = self._buffer, [], 0
        return pc.unique(pa.chunked_array(buffered))

    def _store_run(self) -> None:
        run = self._take_distinct().sort()
        size = len(run) // BLOCKS_IN_A_RUN + 1
        for start in range(0, len(run), size):
            self._blocks.append((run[start].as_py(), self._file.tell()))
            # The slice is copied, because pickling it would write the whole underlying array.
            pickle.dump(pa.concat_arrays([run.slice(start, size)]), self._file, protocol=5)


def _keys(columns: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Encodes each row's key as an integer or as bytes, which Python and Arrow sort in the same order."""
    if len(columns) == 1:
        return columns[0] if pa.types.is_integer(columns[0].type) else _bytes(columns[0])
    # With the lengths, ("ab", "c") differs from ("a", "bc") whatever the values hold.
    parts = [part for values in map(_bytes, columns) for part in (_bytes(pc.binary_length(values)), values)]
    return pc.binary_join_element_wise(*parts, b":")


def _bytes(values: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_timestamp(values.type):
        values = values.cast(pa.int64())
    elif pa.types.is_floating(values.type):
        values = pc.add(values, 0.0)  # Makes -0 the same as 0.
    is_bytes = "binary" in str(values.type)
    return (values if is_bytes else values.cast(pa.string())).cast(pa.binary())
