"""The rules that decide whether a row is a header, a heading, a total or a footer rather than data."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from operator import eq

from podyard.loaders.formats.header import is_horizontal_line, shape_of
from podyard.loaders.formats.names import fold
from podyard.loaders.formats.options import ReadOptions
from podyard.loaders.rows.row import TOTAL, TYPED, TextRow, amounts, column_kinds

SUMMED_ROWS = 1000
"""A sum of up to this many rows is checked exactly. A longer one is estimated from this many."""
SUMMED_COLUMNS = 12


@dataclass
class RowComparison:
    """Compares a row with the rows above it. A table's first row is compared with the rows below it."""

    row: TextRow
    before: list[TextRow]
    after: list[TextRow]
    names: list[str]
    """The folded names of the columns."""
    is_apart: bool
    """Whether empty lines separate the row from the one above."""
    near_end: bool
    """Whether the table ends with the rows in `after`."""
    count: int
    """How many rows a total here would add up: those above it, or those below a first row."""
    summands: Callable[[int], list[str]]
    """Returns the filled cells of a column in the nearest `SUMMED_ROWS` of those rows."""

    def __post_init__(self) -> None:
        row, self.usual = self.row, column_kinds(self.before or self.after)
        self.missing, self.mistyped = row.missing(self.usual), row.mistyped(self.usual)
        self.has_id = {row.kinds[0]} in TYPED and row.kinds[0] in self.usual[0]
        """Whether the row starts with a number or a date, as the others do."""
        self.lacks_first = 0 in self.missing | self.mistyped
        lacks_date = any(self.usual[column] == {"date"} for column in self.missing | self.mistyped)
        self.lacks_key = self.lacks_first or (lacks_date and not self.has_id)
        self.has_total_label = any(map(TOTAL.fullmatch, row.texts))
        odd_rows = (each.is_labelled or each.missing(self.usual) or each.mistyped(self.usual) for each in self.after)
        self.ends_table = bool(self.near_end and self.before and all(odd_rows))
        """Whether none of the following rows looks like data."""

    def problem(self, options: ReadOptions) -> str | None:
        """Describes what the row looks like and which options to set. Returns None if it looks like data."""
        if (self.ends_table and options.footer_rows == 0) or not (self.before or options.subheader_rows is None):
            return None
        repeats = len(self.names) > 1 and all(map(eq, map(fold, self.row.cells), self.names))
        if (repeats and not options.header_line) or self._is_header():
            rest = "`footer_rows` to leave out the rest, or irregular_rows=keep"
            rest = rest if self.before else "subheader_rows=1 to leave it out, or subheader_rows=0"
            return f"looks like another header. Set header_line={self.row.line} to read from it, {rest} if it is data"
        is_footer = self.ends_table and options.footer_rows is None and self._is_footer()
        if not (is_footer or self._is_heading() or self._is_total()):
            return None
        if self.ends_table:
            count = len(self.after) + 1 + (options.footer_rows or 0)
            return f"looks like a footer. Set footer_rows={count} to leave it out, or footer_rows=0 if it is data"
        return (
            "looks like a total or a heading. Leave it out with `skip_rows`, or set irregular_rows=keep if it is data"
        )

    def _is_header(self) -> bool:
        """Whether the row has distinct names in columns that hold numbers or dates above or below it."""
        row = self.row
        years = [n for n, cell in enumerate(row.cells) if shape_of(cell) == "year"]
        if self.is_apart and len(years) > 1 and len(row.texts) + len(years) == len(row.filled):
            return not any(shape_of(each.cells[n]) == "year" for each in [*self.before, *self.after] for n in years)
        if row.texts != row.filled:
            return False
        if not self.before and self.mistyped and (0 in self.missing or all(text[0] in "([" for text in row.texts)):
            return True  # The row gives the units of the columns.
        if len(set(row.texts)) < max(len(row.texts), 2):
            return False
        below = row.mistyped(column_kinds(self.after)) if len(self.after) > 1 - self.is_apart else set()
        if self.is_apart:
            narrower = self.missing.intersection(*(each.missing(self.usual) for each in self.after))
            return bool(self.mistyped or below or (self.before and self.after and narrower))
        if not self.before:
            # One word among numbers is taken for a name only if no other row has a word there.
            return len(below) > 1 or (self.count > 2 and any(all(map(shape_of, self.summands(n))) for n in below))
        # Data may have two words among its numbers, such as `ND` and `BDL`, if the types go on as before.
        typed = below | (self.mistyped if len(self.before) > 1 else set())
        return len(typed) > (1 if 0 in typed or len(below - self.mistyped) > 1 else 2)

    def _is_heading(self) -> bool:
        """Whether the row is a horizontal line, or has a label in place of its first cell or its date."""
        labelled = (self.row.is_labelled and self.lacks_first) or (self.has_total_label and self.lacks_key)
        return bool(is_horizontal_line(self.row.cells) or (0 in self.mistyped and self.missing) or labelled)

    def _is_footer(self) -> bool:
        """Whether the row is a footer. Weaker signs suffice here, because many tables end with one."""
        row = self.row
        if self.count > SUMMED_ROWS and self.has_total_label:
            return not any(cell in self.summands(n) for n, cell in enumerate(row.cells) if TOTAL.fullmatch(cell))
        if self.has_id or not row.filled:
            return False
        first, *others = row.filled
        longest = max(len(cell.split()) for each in self.before for cell in each.cells)
        counts_rows = row.texts and re.search(rf"\b{self.count} \w|: ?{self.count}$", first)
        return bool(
            (len(row.cells) > 1 and TOTAL.fullmatch(first) and all(map(shape_of, others)))
            or (self.is_apart and (self.missing or self.mistyped or row.is_labelled))
            or (0 in self.mistyped and "date" in self.usual[0])
            or (counts_rows and not others and (self.missing or self.usual[0] in TYPED))
            or (self.missing and not others and (len(first.split()) > longest + 1 or ": " in first))
            or (self.count > SUMMED_ROWS and 0 in self.missing and len(self.summands(0)) == SUMMED_ROWS)
        )

    def _is_total(self) -> bool:
        """Whether the row sums other rows. The more it looks like data, the more terms and digits are required."""
        row = self.row
        labelled = self.has_total_label or (row.is_labelled and not self.has_id)
        if not self.before:
            return labelled and self._adds_up(terms=2)
        has_empty_cell = any(self.usual[column] != {"number"} for column in self.missing)
        same_group = row.cells[0] == self.before[-1].cells[0]
        is_unlabelled_last_row = self.lacks_key and self.ends_table and not row.texts
        if (self.has_total_label and (same_group or not self.has_id)) or is_unlabelled_last_row:
            return self._adds_up(terms=1)
        if labelled or self.lacks_key or (same_group and (has_empty_cell or row.is_labelled)):
            return self._adds_up(terms=2)
        may_be_footer = self.ends_table and row.texts and not self.has_id and "date" not in row.kinds
        return bool(row.is_labelled or has_empty_cell or may_be_footer) and self._adds_up(terms=None)

    def _adds_up(self, terms: int | None) -> bool:
        """Whether a cell is the sum of at least `terms` cells. With None, terms plus significant digits must be six."""
        numbers = [(n, cell) for n, cell in enumerate(self.row.cells) if self.row.kinds[n] == "number"]
        for column, cell in numbers[-SUMMED_COLUMNS:]:
            if column == 0 and cell in ("2", "3"):
                continue  # A row number such as 3 is not the sum of the 1 and the 2 above it.
            cells, needed = self.summands(column), terms or max(2, 6 - len(re.sub(r"\D", "", cell).strip("0")))
            for mark in ".,":
                total, values = sum(amounts([cell], mark)), amounts(cells, mark)
                if self.count > SUMMED_ROWS:
                    estimate = sum(values) * self.count / SUMMED_ROWS
                    is_large = 2 * len(values) > SUMMED_ROWS and abs(total) > sum(map(abs, values))
                    if is_large and (terms or abs(total - estimate) < abs(estimate) / 2):
                        return True
                    continue
                # A sum of rounded amounts may be a cent off. That is accepted only if the row has another sign.
                tolerance = 0.015 if terms and abs(total) > 10 and total % 1 else 1e-9 * abs(total)
                if len(values) >= needed and abs(total - sum(values)) < tolerance:
                    return True
        return False
