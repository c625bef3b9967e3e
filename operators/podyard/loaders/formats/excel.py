"""Workbooks: xlsx, xlsb, xls and ods. One sheet at a time is held in memory."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any

import pyarrow as pa
from lxml import etree
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from podyard.loaders.columns.values import Style, Values
from podyard.loaders.errors import TerminalError
from podyard.loaders.formats.archives import unharmed
from podyard.loaders.formats.cells import BATCH_ROWS, Cells, Context, Input
from podyard.loaders.formats.excel_details import Broken, Details, details_of, plain_copy
from podyard.loaders.formats.header import SAMPLE_ROWS, Row, column_names, split_header
from podyard.loaders.rows.scan import data_rows

Grid = list[list[Any]]
Merge = tuple[tuple[int, int], tuple[int, int]]


def _number(value: float) -> str:
    """To the 15 digits that a spreadsheet shows, past which lies the noise of its arithmetic; but never cut cents."""
    return f"{value:.15g}" if -1e11 < value < 1e11 else repr(value).removesuffix(".0")


def _duration(value: timedelta) -> str:
    hours, rest = divmod(abs(value), timedelta(hours=1))
    return f"{'-' * (value < timedelta())}{hours:02}:{str(rest)[2:]}"


SPELL: dict[type, Callable[[Any], str]] = {
    float: _number,
    int: str,
    bytes: bytes.decode,
    bool: lambda value: str(value).lower(),
    date: date.isoformat,
    datetime: lambda value: value.isoformat(" "),
    time: time.isoformat,
    timedelta: _duration,
}
"""The cells that are not text."""


def read(file: Input, context: Context) -> Iterator[Cells]:
    with closing(_open(file, context)) as sheets:
        for name, grid, merges in sheets:
            yield from _table(grid, merges, replace(file, name=f"{file.name}, sheet {name!r}", unit="row"), context)


def _open(file: Input, context: Context) -> Generator[tuple[str, Grid, list[Merge]], None, None]:
    with (
        unharmed(file, CalamineError, etree.XMLSyntaxError, KeyError, RuntimeError),
        plain_copy(file, context) as copy,
    ):
        try:
            workbook = CalamineWorkbook.from_path(copy.path)
        except PasswordError:
            raise TerminalError(f"{file.name}: the workbook has a password. Save a copy without one") from None
        with workbook:
            yield from _sheets(workbook, details_of(copy, context), file, context)


def _sheets(
    workbook: CalamineWorkbook, details: Details, file: Input, context: Context
) -> Iterator[tuple[str, Grid, list[Merge]]]:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names, pattern = [sheet.name for sheet in sheets], context.options.sheet

    def load(name: str) -> tuple[str, Grid, list[Merge]]:
        corrections = details.corrections(name)
        try:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
            merges = sheet.merged_cell_ranges
        except MergedCellsNotSupported:
            sheet, merges = workbook.get_sheet_by_name(name, load_merged_cells=False), []
        details.check_extent(*(sheet.end or (0, 0)))
        grid: Grid = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
        for (row, column), value in corrections.items():
            grid.extend([None] * len(grid[0] if grid else ()) for _ in range(row + 1 - len(grid)))
            for cells in grid if column >= len(grid[0]) else ():
                cells.extend([None] * (column + 1 - len(cells)))
            grid[row][column] = value
        return name, grid, merges

    if pattern is not None:
        chosen = (
            [pattern] if pattern in names else [name for name in names if fnmatchcase(name.lower(), pattern.lower())]
        )
        if not chosen:
            raise TerminalError(f"{file.name}: no sheet matches sheet={pattern!r}. There are {names}")
        yield from map(load, chosen)
        return
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    tables, left_out = [], [name for name in names if name not in visible]
    for sheet in map(load, visible):
        if len(visible) > 1 and _is_remark(sheet[1]):
            left_out.append(sheet[0])
        elif any(map(_has_cells, sheet[1])):
            tables.append(sheet)
        if len(tables) > 1:
            break
    if len(tables) > 1 or (left_out and not tables):
        raise TerminalError(f"{file.name}: there are several sheets, {names}. Set `sheet` to one, or to * for all")
    if left_out:
        context.note(f"{file.name}: left out {left_out}, sheets that are hidden or hold only remarks")
    yield from tables


def _is_remark(grid: Grid) -> bool:
    """A few lines of prose, one cell to a row."""
    rows = [[cell for cell in row if cell is not None] for row in islice(filter(_has_cells, grid), 11)]
    prose = all(len(row) == 1 and type(row[0]) is str for row in rows)
    return len(rows) <= 10 and prose and any(len(row[0].split()) > 3 for row in rows)


def _has_cells(row: Sequence[Any]) -> bool:
    return any(cell is not None and (type(cell) is not str or cell.strip()) for cell in row)


def _shown(cell: Any) -> str:
    return SPELL[type(cell)](cell) if type(cell) in SPELL else "" if cell is None else getattr(cell, "value", cell)


def _table(grid: Grid, merges: list[Merge], file: Input, context: Context) -> Iterator[Cells]:
    options = context.options

    def shown(lines: Sequence[int]) -> list[Row]:
        return [(line, [_shown(cell) for cell in grid[line - 1]]) for line in lines]

    lines = [line for line, row in enumerate(grid, 1) if line >= (options.header_line or 1) and _has_cells(row)]
    if not lines:
        return
    top, taken = split_header(shown(lines[:SAMPLE_ROWS]), file, context)
    header, last = _header(grid, merges, top[0] - 1) if top else ([], 0)
    lines = [line for line in lines[taken:] if line > last]
    if options.footer_rows:
        context.note(f"{file.name}: left out the last {options.footer_rows} rows")
        del lines[-options.footer_rows :]
    given = options.column_names or header
    unnamed = (column for column in range(len(grid[0])) if not "".join(given[column : column + 1]).strip())
    used = {column for column in unnamed if any(_has_cells(grid[line - 1][column : column + 1]) for line in lines)}
    names = column_names(header, used, file, context)
    if max(names) >= len(grid[0]):
        raise TerminalError(f"{file.name}: `column_names` has more names than there are columns")
    batches = (lines[start : start + BATCH_ROWS] for start in range(0, len(lines) or 1, BATCH_ROWS))
    chunks = (replace(_cells(grid, batch, names, file, context), header_line=last) for batch in batches)
    yield from data_rows(chunks, context)


def _header(grid: Grid, merges: list[Merge], row: int) -> tuple[list[str], int]:
    """The names, and their last line. Cells merged downwards make a header of several rows, read top to bottom."""
    tall = [(top, bottom) for (top, _), (bottom, _) in merges if top <= row <= bottom]
    first, last = min((top for top, _ in tall), default=row), min(max((b for _, b in tall), default=row), len(grid) - 1)
    block = [[_shown(cell) for cell in cells] for cells in grid[first : last + 1]]
    for (top, left), (_, right) in merges:
        if first <= top < last:
            cells = block[top - first]
            cells[left : right + 1] = cells[left : left + 1] * len(cells[left : right + 1])
    return [" ".join(filter(None, parts)) for parts in zip(*block, strict=True)], last + 1


def _cells(grid: Grid, lines: list[int], names: dict[int, str], file: Input, context: Context) -> Cells:
    values = []
    rows = [grid[line - 1] for line in lines]
    for position, name in names.items():
        column = [row[position] for row in rows]
        kinds = set(map(type, column))
        if kinds & {CellError, Broken}:
            return _cells(
                grid, [line for line in lines if _is_sound(grid, line, names, file, context)], names, file, context
            )
        if str in kinds or not kinds & SPELL.keys():
            texts = [cell or None if type(cell) is str else None for cell in column]
            values.append(Values(name, pa.array(texts, pa.string()), Style.REGIONAL))
        for family in ((float, int, bytes), (bool,), (date, datetime), (time, timedelta)):
            if not kinds.isdisjoint(family):
                texts = [SPELL[type(cell)](cell) if type(cell) in family else None for cell in column]
                values.append(Values(name, pa.array(texts, pa.string()), Style.EXACT))
    return Cells(values, lines, [(file, len(lines))])


def _is_sound(grid: Grid, line: int, names: dict[int, str], file: Input, context: Context) -> bool:
    row = grid[line - 1]
    for position, name in names.items():
        if type(cell := row[position]) in (CellError, Broken):
            if cell.value not in context.options.null_values:
                reason = f"the cell holds {cell.value} (to read it as empty, add that to `null_values`)"
                context.reject(file, line, name, reason, "\t".join(map(_shown, row)))
                return False
            row[position] = None
    return True
