"""Collects the findings of `podyard load --dry-run`, and formats them as text."""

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
    """The changes that a load would make. In a dry run, the destination fills this instead of writing."""

    first_rows: list[list[Any]] = field(default_factory=list)
    creates_destination: bool = False
    deleted_rows: int = 0
    updated_rows: int = 0
    added_rows: int = 0
    column_changes: list[str] = field(default_factory=list)

    def sample(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        """Yields the tables unchanged, keeps the first rows, and counts all rows as added."""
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

    def text(self, result: LoadResult, mask: Callable[[str], str]) -> str:
        """Formats the preview. `mask` hides the spec's secrets, and sees each value before it is cut or escaped."""
        width = len(result.schema)
        rows = [[_truncate(mask(_format_value(value))) for value in row[:width]] for row in self.first_rows]
        sections = {
            "Columns": _align([[mask(name), kind] for name, kind in result.schema.items()]),
            "First rows": _align([[_truncate(mask(name)) for name in result.schema], *rows]) if rows else [],
            "Notes": [printable(mask(note)) for note in result.notes],
            f"Changes to {printable(mask(result.destination))}": [
                printable(mask(change)) for change in self._changes(result)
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
            yield f"Delete {_with_noun(self.deleted_rows, 'row')}."
        if self.updated_rows:
            yield f"Update {_with_noun(self.updated_rows, 'row')}."
        yield f"Add {_with_noun(self.added_rows, 'row')} from {_with_noun(result.files, 'file')}."
        if result.rejected_rows:
            yield f"Set aside {_with_noun(result.rejected_rows, 'bad row')}."
        if result.skipped_files:
            yield f"Skip {_with_noun(result.skipped_files, 'file')}, already loaded."


def _with_noun(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _format_value(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else f"{value:f}" if isinstance(value, Decimal) else str(value)


def _truncate(text: str) -> str:
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[: SHOWN_CHARACTERS - 1]}…"


def _align(rows: list[list[str]]) -> list[str]:
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    padded = ([cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)] for row in rows)
    return [" | ".join(row).rstrip() for row in padded]


def _width(text: str) -> int:
    """Returns the width in terminal cells. A Chinese character takes two, and a combining accent takes none."""
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in text if not unicodedata.combining(each))
