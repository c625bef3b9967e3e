"""Compares an input with what was loaded earlier from its path: by its first bytes, or by its rows.

Only an input whose path is in the load record is compared, so a new file is still read once.
"""

import hashlib
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from podyard.loaders.destinations.base import BOOKKEEPING, Destination, Snapshot
from podyard.loaders.formats.options import ReadOptions
from podyard.loaders.formats.reader import read
from podyard.loaders.inputs import Input
from podyard.loaders.ledger import Entry, Origin

_BLOCK_BYTES = 2**20
_LINE_ENDS = (b"\n", b"\r")


class Overlap(NamedTuple):
    """Row counts of an input and of the stored rows that it was compared with."""

    new: int
    stored: int
    new_in_stored: int
    stored_in_new: int

    @property
    def one_contains_the_other(self) -> bool:
        return 0 < self.stored == self.stored_in_new or 0 < self.new == self.new_in_stored


def compare_rows(
    origins: Mapping[Input, Iterable[Origin]], options: ReadOptions, snapshot: Snapshot, destination: Destination
) -> dict[Input, Overlap]:
    """Read each input, and compare its rows with the destination's rows of the given origins, in any order."""
    if not origins:
        return {}
    new = {each: array("q") for each in origins}
    inputs = {id(file): each for each in origins for file in each.files}
    with read([file for each in origins for file in each.files], options, snapshot.typed_schema) as reading:
        names = [name.casefold() for name in reading.schema.names]
        for file, batch in reading.batches():
            new[inputs[id(file)]].extend(_row_hashes(pa.Table.from_batches([batch]), names))

    stored: dict[Origin, array[int]] = {origin: array("q") for own in origins.values() for origin in own}
    for table in destination.stored_rows(stored.keys()):
        keys, load_ids = (table[name].to_pylist() for name in BOOKKEEPING)
        for load_id, key, row in zip(load_ids, keys, _row_hashes(table, names), strict=True):
            stored[load_id, key].append(row)
    return {each: _overlap(new[each], sum(map(stored.__getitem__, own), array("q"))) for each, own in origins.items()}


def _overlap(new_hashes: "array[int]", stored_hashes: "array[int]") -> Overlap:
    new, stored = (
        pa.Array.from_buffers(pa.int64(), len(hashes), [None, pa.py_buffer(hashes)])
        for hashes in (new_hashes, stored_hashes)
    )
    return Overlap(len(new), len(stored), pc.is_in(new, stored).true_count, pc.is_in(stored, new).true_count)


def _row_hashes(table: pa.Table, names: list[str]) -> Iterator[int]:
    """A column that the table lacks counts as null. The hashes hold only within this process."""
    columns = {name.casefold(): table[name] for name in table.column_names}
    nulls = pa.nulls(len(table), pa.binary())
    cells = [_as_bytes(columns[name]) if name in columns else nulls for name in names]
    rows = pc.binary_join_element_wise(nulls, *cells, b"\x1f", null_handling="replace", null_replacement="\0")
    return map(hash, rows.to_pylist())


def _as_bytes(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Equal numbers give equal bytes, whatever the number of places of their columns."""
    if column.type == pa.binary():
        return column
    texts = column.cast(pa.string())
    if pa.types.is_decimal(column.type):
        if pc.any(pc.match_substring(texts, "E")).as_py():
            texts = pa.array([None if value is None else f"{value:f}" for value in column.to_pylist()], pa.string())
        texts = pc.replace_substring_regex(texts, r"(\.\d*[1-9])0+$|\.0+$", r"\1")
    return texts.cast(pa.binary())


def leading_versions(each: Input, entries: list[Entry]) -> dict[str, bool]:
    """The digests of the entries that the file begins with, each with whether that content ends at a line's end."""
    if len(each.files) != 1:
        return {}
    path, wanted = each.files[0].path, defaultdict(set)
    for entry in entries:
        wanted[entry.size].add(entry.digest)
    sizes = sorted(size for size in wanted if size is not None and 0 < size < each.size)
    found = {size: digest for size, digest in _digests_at(path, sizes) if digest in wanted[size]}
    if entries[-1].size is None:  # Format 1 of the record has no sizes, so the end of every line is tried.
        found |= {size: digest for size, digest in _digests_at(path, _line_ends(path)) if digest in wanted[None]}
    return {digest: _is_line_end(path, size) for size, digest in found.items()}


def _digests_at(path: Path, sizes: Iterable[int]) -> Iterator[tuple[int, str]]:
    digest, position = hashlib.sha256(), 0
    with path.open("rb") as stream:
        for size in sizes:
            while block := stream.read(min(size - position, _BLOCK_BYTES)):
                digest.update(block)
                position += len(block)
            yield size, digest.hexdigest()


def _line_ends(path: Path) -> Iterator[int]:
    """The position before and the position after each line break."""
    position = 0
    with path.open("rb") as stream:
        while line := stream.readline(_BLOCK_BYTES):
            yield position + len(line.rstrip(b"\r\n"))
            position += len(line)
            yield position


def _is_line_end(path: Path, size: int) -> bool:
    with path.open("rb") as stream:
        stream.seek(max(size - 1, 0))
        return any(stream.read(1) in _LINE_ENDS for _ in ("last old byte", "first new byte"))
