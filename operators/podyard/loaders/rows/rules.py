"""The rules by which a row breaks the shape, the types or the arithmetic of its table."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from podyard.loaders.formats.header import is_rule, shape_of
from podyard.loaders.formats.options import ReadOptions
from podyard.loaders.rows.row import TOTAL, TYPED, Row, amounts, column_kinds

SUMMED_ROWS = 1000
"""A sum of up to this many rows is checked exactly. A longer one need only exceed the sum of its last rows."""


@dataclass
class Comparison:
    """A row beside the rows above it. A table's first row is compared with those below it."""

    row: Row
    before: list[Row]
    after: list[Row]
    is_apart: bool
    """Empty lines set the row apart from the one above."""
    near_end: bool
    """The table ends with `after`."""
    is_far: bool
    """There are more rows for a total to add up than `SUMMED_ROWS`."""
    summands: Callable[[int], list[str]]
    """By column: the cells that a total in this row would add up."""

    def __post_init__(self) -> None:
        row, self.usual = self.row, column_kinds(self.before or self.after)
        self.missing, self.mistyped = row.missing(self.usual), row.mistyped(self.usual)
        # A row's key is its first cell, if that is a number or a date. Else it is that cell and the row's dates.
        self.has_typed_key = {row.kinds[0]} in TYPED and row.kinds[0] in self.usual[0]
        dates = {column for column, kinds in enumerate(self.usual) if kinds == {"date"}}
        self.key = set() if self.has_typed_key else {0} | dates
        self.lacks_key = bool(self.key & (self.missing | self.mistyped))
        self.is_last = self.near_end and not self.after

    def problem(self, options: ReadOptions) -> str | None:
        """What the row looks like and the options that settle it, or None if it looks like data."""
        if (self.before or options.subheader_rows is None) and self._is_header():
            rest = "irregular_rows=keep" if self.before else "subheader_rows=1 to leave it out, or subheader_rows=0"
            return (
                f"looks like another header. Set header_line={self.row.line} to read from it, or {rest} if it is data"
            )
        odd_rows = (each.is_labelled or each.missing(self.usual) or each.mistyped(self.usual) for each in self.after)
        closes = self.near_end and self.before and all(odd_rows)
        if closes and options.footer_rows == 0:
            return None
        if not (
            self._is_heading() or (closes and options.footer_rows is None and self._is_footer()) or self._is_total()
        ):
            return None
        if closes:
            count = len(self.after) + 1 + (options.footer_rows or 0)
            return f"looks like a footer. Set footer_rows={count} to leave it out, or footer_rows=0 if it is data"
        return (
            "looks like a total or a heading. Leave it out with `skip_rows`, or set irregular_rows=keep if it is data"
        )

    def _is_header(self) -> bool:
        """Only words, in columns that hold numbers or dates above or below: two such columns, or one after a gap."""
        row, least = self.row, 1 if self.is_apart else 2
        if row.texts != row.filled:
            return False
        if not self.before and self.mistyped and (0 in self.missing or all(text[0] in "([" for text in row.texts)):
            return True  # Units under the names.
        if len(set(row.texts)) < max(len(row.texts), 2):
            return False
        sides = [rows for rows in (self.before, self.after) if len(rows) >= least]
        typed = {column for rows in sides for column in row.mistyped(column_kinds(rows))}
        narrower = self.missing.intersection(*(each.missing(self.usual) for each in self.after))
        return len(typed) >= least or bool(self.is_apart and self.before and self.after and narrower)

    def _is_heading(self) -> bool:
        """A drawn line, or a row with a label in place of its key."""
        words_for_key = self.key & self.mistyped and self.missing
        return bool(is_rule(self.row.cells) or words_for_key or (self.row.is_labelled and self.lacks_key))

    def _is_footer(self) -> bool:
        """Less is needed at a table's end, where rows that are not data are common."""
        row = self.row
        if self.has_typed_key or not row.filled:
            return False
        first, *others = row.filled
        longest = max(len(cell.split()) for each in self.before for cell in each.cells)
        return bool(
            (len(row.cells) > 1 and TOTAL.fullmatch(first) and all(map(shape_of, others)))
            or (self.is_apart and (self.missing or self.mistyped or row.is_labelled))
            or any("date" in self.usual[column] for column in self.key & self.mistyped)
            or (self.missing and not others and len(first.split()) > longest + 1)
            or (self.is_far and self.lacks_key and not row.texts)
        )

    def _is_total(self) -> bool:
        """A sum of the other rows. The less else sets the row apart, the less likely a coincidence must be."""
        row = self.row
        named = row.is_labelled and (not self.has_typed_key or any(map(TOTAL.fullmatch, row.texts)))
        if not self.before:
            return named and self._adds_up(terms=2)
        has_hole = any(self.usual[column] != {"number"} for column in self.missing)
        if named or (self.lacks_key and self.is_last and not row.texts):
            return self._adds_up(terms=1)
        if self.lacks_key or (has_hole and row.cells[0] == self.before[-1].cells[0]):
            return self._adds_up(terms=2)
        may_close = self.is_last and row.texts and not self.has_typed_key and "date" not in row.kinds
        return bool(row.is_labelled or has_hole or may_close) and self._adds_up(terms=2, terms_and_digits=6)

    def _adds_up(self, terms: int, terms_and_digits: int = 0) -> bool:
        for column, cell in enumerate(self.row.cells):
            # The number of a row, 3, is no sum of the 1 and the 2 above it.
            if self.row.kinds[column] != "number" or (column == 0 and self.before and cell in ("2", "3")):
                continue
            cells, needed = (
                self.summands(column),
                max(terms, terms_and_digits - len(re.sub(r"\D", "", cell).strip("0"))),
            )
            for mark in ".,":
                total, values = sum(amounts([cell], mark)), amounts(cells, mark)
                if self.is_far and 2 * len(values) > SUMMED_ROWS and abs(total) > sum(map(abs, values)):
                    return True
                if not self.is_far and len(values) >= needed and abs(total - sum(values)) < 1e-9 * abs(total):
                    return True
        return False
