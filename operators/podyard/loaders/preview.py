"""What `podyard load --dry-run` finds out, and the text that shows it."""

import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import pyarrow as pa

from podyard.loaders.destinations.evolution import Evolution, type_name
from podyard.loaders.report import printable
from podyard.loaders.result import LoadResult

SHOWN_ROWS = 10
SHOWN_CHARACTERS = 40


@dataclass
class Preview:
    """A destination's dry run fills this in place of writing."""

    first_rows: list[list[Any]] = field(default_factory=list)
    creates_destination: bool = False
    deleted_rows: int = 0
    updated_rows: int = 0
    added_rows: int = 0
    column_changes: list[str] = field(default_factory=list)

    def sample(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        """Pass the rows on, keep the first ones, and count them all as added."""
        self.first_rows, self.added_rows = [], 0
        for table in tables:
            head = table.slice(0, SHOWN_ROWS - len(self.first_rows))
            self.first_rows += [list(row.values()) for row in head.to_pylist()]
            self.added_rows += len(table)
            yield table

    def note_columns(self, before: pa.Schema, evolution: Evolution, removed: list[str]) -> None:
        self.column_changes = [f"Add the column {name}." for name in evolution.added if before]
        for name in evolution.retyped:
            old, new = (type_name(schema.field(name).type) for schema in (before, evolution.schema))
            self.column_changes.append(f"Change the column {name} from {old} to {new}.")
        self.column_changes += [f"Remove the column {name}." for name in removed]

    def text(self, result: LoadResult, masked: Callable[[str], str]) -> str:
        """`masked` hides the spec's secrets. It sees each value before the value is cut or escaped."""
        width = len(result.schema)
        rows = [[_shortened(masked(_shown(value))) for value in row[:width]] for row in self.first_rows]
        sections = {
            "Columns": _aligned([[masked(name), kind] for name, kind in result.schema.items()]),
            "First rows": _aligned([[_shortened(masked(name)) for name in result.schema], *rows]) if rows else [],
            "Notes": [printable(masked(note)) for note in result.notes],
            f"Changes to {printable(masked(result.destination))}": [
                printable(masked(change)) for change in self._changes(result)
            ],
        }
        parts = ["\n  ".join([f"{title}:", *lines]) for title, lines in sections.items() if lines]
        return "\n\n".join([*parts, "This was a dry run: nothing was written."])

    def _changes(self, result: LoadResult) -> Iterator[str]:
        if not result.files:
            yield "None: all input is already loaded."
            return
        if self.creates_destination:
            yield "Create the destination."
        yield from self.column_changes
        if self.deleted_rows:
            yield f"Delete {_counted(self.deleted_rows, 'row')}."
        if self.updated_rows:
            yield f"Update {_counted(self.updated_rows, 'row')}."
        yield f"Add {_counted(self.added_rows, 'row')} from {_counted(result.files, 'file')}."
        if result.rejected_rows:
            yield f"Set aside {_counted(result.rejected_rows, 'bad row')}."
        if result.skipped_files:
            yield f"Skip {_counted(result.skipped_files, 'file')}, already loaded."


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else f"{value:f}" if isinstance(value, Decimal) else str(value)


def _shortened(text: str) -> str:
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[: SHOWN_CHARACTERS - 1]}…"


def _aligned(rows: list[list[str]]) -> list[str]:
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    padded = ([cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)] for row in rows)
    return [" | ".join(row).rstrip() for row in padded]


def _width(text: str) -> int:
    """In a terminal's cells, of which a Chinese character takes two and a combining accent none."""
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in text if not unicodedata.combining(each))
