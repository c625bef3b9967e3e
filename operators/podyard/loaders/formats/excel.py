"""Reads xlsx, xlsb, xls and ods workbooks with calamine. One sheet at a time is held in memory."""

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
from podyard.loaders.formats.archives import translate_errors
from podyard.loaders.formats.cells import BATCH_ROWS, Cells, Context, InputFile
from podyard.loaders.formats.excel_corrections import Corrector, InvalidCell, corrector_for, normalized_copy
from podyard.loaders.formats.header import SAMPLE_ROWS, column_names, split_header
from podyard.loaders.rows.scan import data_rows

Grid = list[list[Any]]
Merge = tuple[tuple[int, int], tuple[int, int]]
Sheet = tuple[str, Grid, list[Merge]]


def _number(value: float) -> str:
    """Rounds to the 15 digits that a spreadsheet shows, to drop float noise. Large numbers keep their cents."""
    return f"{value:.15g}" if -1e11 < value < 1e11 else repr(value).removesuffix(".0")


def _duration(value: timedelta) -> str:
    hours, rest = divmod(abs(value), timedelta(hours=1))
    return f"{'-' * (value < timedelta())}{hours:02}:{str(rest)[2:]}"


TO_TEXT: dict[type, Callable[[Any], str]] = {
    float: _number,
    int: str,
    bytes: bytes.decode,
    bool: lambda value: str(value).lower(),
    date: date.isoformat,
    datetime: lambda value: value.isoformat(" "),
    time: time.isoformat,
    timedelta: _duration,
}
"""Converts a cell that is not text, by its Python type."""


def read(file: InputFile, context: Context) -> Iterator[Cells]:
    with closing(_open(file, context)) as sheets:
        for name, grid, merges in sheets:
            sheet = replace(file, name=f"{file.name}, sheet {name!r}", unit="row")
            yield from _read_sheet(grid, merges, sheet, context)


def _open(file: InputFile, context: Context) -> Generator[Sheet, None, None]:
    errors = (CalamineError, etree.XMLSyntaxError, KeyError, RuntimeError)
    with translate_errors(file, *errors), normalized_copy(file, context) as copy:
        try:
            workbook = CalamineWorkbook.from_path(copy.path)
        except PasswordError:
            raise TerminalError(f"{file.name}: the workbook has a password. Save a copy without one") from None
        with workbook:
            yield from _sheets(workbook, corrector_for(copy, context), file, context)


def _sheets(workbook: CalamineWorkbook, corrector: Corrector, file: InputFile, context: Context) -> Iterator[Sheet]:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names, pattern = [sheet.name for sheet in sheets], context.options.sheet

    def load(name: str) -> Sheet:
        corrections = corrector.corrections(name)
        try:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
            merges = sheet.merged_cell_ranges
        except MergedCellsNotSupported:
            sheet, merges = workbook.get_sheet_by_name(name, load_merged_cells=False), []
        corrector.check_extent(*(sheet.end or (0, 0)))
        grid: Grid = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
        for (row, column), value in corrections.items():
            grid.extend([None] * len(grid[0] if grid else ()) for _ in range(row + 1 - len(grid)))
            for cells in grid if column >= len(grid[0]) else ():
                cells.extend([None] * (column + 1 - len(cells)))
            grid[row][column] = value
        return name, grid, merges

    if pattern is not None:
        matching = [name for name in names if fnmatchcase(name.lower(), pattern.lower())]
        chosen = [pattern] if pattern in names else matching
        if not chosen:
            raise TerminalError(f"{file.name}: no sheet matches sheet={pattern!r}. There are {names}")
        yield from map(load, chosen)
        return
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    tables, left_out = [], [name for name in names if name not in visible]
    for sheet in map(load, visible):
        if len(visible) > 1 and _is_prose(sheet[1]):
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


def _is_prose(grid: Grid) -> bool:
    """Whether the sheet holds only a few lines of prose, with one cell in each row."""
    rows = [[cell for cell in row if cell is not None] for row in islice(filter(_has_cells, grid), 11)]
    prose = all(len(row) == 1 and type(row[0]) is str for row in rows)
    return len(rows) <= 10 and prose and any(len(row[0].split()) > 3 for row in rows)


def _has_cells(row: Sequence[Any]) -> bool:
    return any(cell is not None and (type(cell) is not str or cell.strip()) for cell in row)


def _cell_text(cell: Any) -> str:
    return TO_TEXT[type(cell)](cell) if type(cell) in TO_TEXT else "" if cell is None else getattr(cell, "value", cell)


def _read_sheet(grid: Grid, merges: list[Merge], file: InputFile, context: Context) -> Iterator[Cells]:
    options = context.options
    lines = [line for line, row in enumerate(grid, 1) if line >= (options.header_line or 1) and _has_cells(row)]
    if not lines:
        return
    sample = [(line, [_cell_text(cell) for cell in grid[line - 1]]) for line in lines[:SAMPLE_ROWS]]
    top, taken = split_header(sample, file, context)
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
    """Returns the column names and their last line. A header that is merged over several rows is joined."""
    tall = [(top, bottom) for (top, _), (bottom, _) in merges if top <= row <= bottom]
    first, last = min((top for top, _ in tall), default=row), min(max((b for _, b in tall), default=row), len(grid) - 1)
    block = [[_cell_text(cell) for cell in cells] for cells in grid[first : last + 1]]
    for (top, left), (_, right) in merges:
        if first <= top < last:
            cells = block[top - first]
            cells[left : right + 1] = cells[left : left + 1] * len(cells[left : right + 1])
    return [" ".join(filter(None, parts)) for parts in zip(*block, strict=True)], last + 1


def _cells(grid: Grid, lines: list[int], names: dict[int, str], file: InputFile, context: Context) -> Cells:
    values = []
    rows = [grid[line - 1] for line in lines]
    for position, name in names.items():
        column = [row[position] for row in rows]
        kinds = set(map(type, column))
        if kinds & {CellError, InvalidCell}:
            accepted = [line for line in lines if _accept_row(grid, line, names, file, context)]
            return _cells(grid, accepted, names, file, context)
        if str in kinds or not kinds & TO_TEXT.keys():
            texts = [cell or None if type(cell) is str else None for cell in column]
            values.append(Values(name, pa.array(texts, pa.string()), Style.REGIONAL))
        for family in ((float, int, bytes), (bool,), (date, datetime), (time, timedelta)):
            if not kinds.isdisjoint(family):
                texts = [TO_TEXT[type(cell)](cell) if type(cell) in family else None for cell in column]
                values.append(Values(name, pa.array(texts, pa.string()), Style.EXACT))
    return Cells(values, lines, [(file, len(lines))])


def _accept_row(grid: Grid, line: int, names: dict[int, str], file: InputFile, context: Context) -> bool:
    """Rejects a row with an error cell, unless `null_values` lists the error. Such a cell is emptied."""
    row = grid[line - 1]
    for position, name in names.items():
        if type(cell := row[position]) in (CellError, InvalidCell):
            if cell.value not in context.options.null_values:
                reason = f"the cell holds {cell.value} (to read it as empty, add that to `null_values`)"
                context.reject(file, line, name, reason, "\t".join(map(_cell_text, row)))
                return False
            row[position] = None
    return True
