"""Where the table starts and ends in a CSV file or a sheet, among titles, empty rows and totals."""

import re
from collections.abc import Sequence
from statistics import median_high

from podyard.loaders.errors import TerminalError
from podyard.loaders.formats.cells import Context, Input
from podyard.loaders.formats.names import fold, tidy, unused

Row = tuple[int, Sequence[str]]
"""A line number and its cells. The functions here take only rows that are not empty."""

SAMPLE_ROWS = 60
FOOTER_ROWS = 5
SHAPES = re.compile(
    r"\s*(?:(?P<year>(?:19|20)\d\d)|(?P<date>\d{1,4}[./-]\d\d?[./-]\d{2,4}(?:[ T][\d:.+Z-]+)?)"
    r"|(?P<number>[-+−]?\d[\d\s.,']*))\s*"
)
UNIT = re.compile(
    r"[(\[].+[)\]]|(?:тыс\.? |млн\.? |k)?(?:[$€£₽%]|руб|шт|кг|kr|stk|kg|rub|nok|eur|usd|pcs)\.?", re.IGNORECASE
)
TOTAL = re.compile(
    r"(?:(?:grand |sub)?totals?|totalt|totalsum|sum|i alt|total général|totaux|somme|(?:общий )?итог[ои]?|всего)"
    r"(?:\s*:.*| (?:по|за|for|rows|records|строк|записей)\b.*)?",
    re.IGNORECASE,
)


def filled(cells: Sequence[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))


def _shape(cell: str) -> str | None:
    match = SHAPES.fullmatch(cell)
    return match.lastgroup if match else None


def _shapes(rows: Sequence[Row], column: int) -> set[str | None]:
    return {_shape(cells[column]) for _, cells in rows if column < len(cells) and cells[column].strip()}


def is_data(rows: Sequence[Row]) -> bool:
    """Whether the first row has a number or a date above others of its kind. Years are common as names."""
    for column, shape in enumerate(map(_shape, rows[0][1])):
        if shape and ((len(rows) == 1 and shape != "year") or _is_among(shape, _shapes(rows[1:], column))):
            return True
    return False


def _is_among(shape: str, below: set[str | None]) -> bool:
    return below == {"year"} if shape == "year" else shape in below or (shape == "number" and "year" in below)


def find_header(rows: Sequence[Row]) -> int:
    """The index of the row of names. Rows above it count as titles only if they cannot be a table's start."""
    counts = [filled(cells) for _, cells in rows]
    if counts[0] == max(counts) and rows[-1][0] - rows[0][0] < len(rows):
        return 0
    for index in range(1, len(rows)):
        if counts[index] >= max(counts[:index]) and _under_titles(rows, counts, index):
            return index
        if counts[index] == max(counts) > max(counts[:index]):
            break
    return 0


def _under_titles(rows: Sequence[Row], counts: Sequence[int], index: int) -> bool:
    top, (line, names), body = rows[:index], rows[index], rows[index + 1 :]
    gap = line > top[-1][0] + 1
    widest_title, width = max(counts[:index]), counts[index]
    if (width == widest_title and not gap) or is_data(rows[index:]):
        return False
    over_values = any(
        name.strip() and (shapes := _shapes(body, column)) and None not in shapes for column, name in enumerate(names)
    )
    if width == widest_title:
        labelled = all(cells[0].strip().endswith(":") or filled(cells) == 1 for _, cells in top)
        return over_values and labelled and (width > 1 or all(" " in "".join(cells) for _, cells in top))
    if index == 1 and not gap and not top[0][1][0].strip() and widest_title == width - 1:
        return False  # A data frame's index has no name.
    if any(is_data(top[start:]) for start in range(1, index - 1) if counts[start - 1] == counts[start] > 1):
        return False  # Names with values under them are a table.
    if widest_title == 1:
        padded = len(top[0][1]) > 1
        regular = len(body) >= index and all(len(cells) >= width for _, cells in body)
        return gap or over_values or regular or padded
    wider_body = bool(body) and median_high(len(cells) for _, cells in body) >= len(names)
    return wider_body and (gap or over_values) and max(counts[index + 1 :]) > widest_title


def split_header(rows: Sequence[Row], file: Input, context: Context) -> tuple[Row | None, int]:
    """The header, and how many rows come before the data: by the options, or else by their looks."""
    options, index = context.options, 0
    if options.header_line:
        if options.header_line not in [line for line, _ in rows[:1]]:
            raise TerminalError(f"{file.at(options.header_line)}: header_line points at no names")
    elif options.column_names or not rows:
        return None, 0
    else:
        index = find_header(rows)
        if len(rows) > index + 1 and is_data(rows[index:]):
            raise TerminalError(
                f"{file.at(rows[index][0])}: the header looks like data. Set `column_names` if the file has no "
                "header, or `header_line` to say where it is"
            )
    if index:
        context.note(f"{file.name}: left out the titles above {file.unit} {rows[index][0]}")
    if options.subheader_rows is None and _is_subheader(rows[index + 1 :]):
        raise TerminalError(
            f"{file.at(rows[index + 1][0])}: the row looks like units or column numbers. Set subheader_rows=1 "
            "to leave it out, or subheader_rows=0 if it is data"
        )
    return rows[index], min(index + 1 + (options.subheader_rows or 0), len(rows))


def _is_subheader(rows: Sequence[Row]) -> bool:
    if len(rows) < 2:
        return False
    cells = {column: cell.strip() for column, cell in enumerate(rows[0][1]) if cell.strip()}
    if len(cells) > 2 and list(cells.values()) == [str(number + 1) for number in range(len(cells))]:
        return any((shapes := _shapes(rows[1:], column)) and shapes <= {None, "date"} for column in cells)
    return all(
        UNIT.fullmatch(cell) and _shapes(rows[1:], column) - {"year"} == {"number"} for column, cell in cells.items()
    )


def column_names(header: Sequence[str], used: set[int], file: Input, context: Context) -> dict[int, str]:
    """Distinct names by position. A column with no name is kept only if it is among the `used`."""
    given = [tidy(name) for name in context.options.column_names or header]
    positions = sorted(used | {position for position, name in enumerate(given) if name})
    context.check_width(len(positions), file)
    written = set(map(fold, given))
    names: dict[int, str] = {}
    taken: set[str] = set()
    for position in positions:
        name = given[position] if position < len(given) else ""
        if not name or fold(name) in taken:
            name = unused(name or f"column_{position + 1}", taken | written)
            context.note(f"Column {position + 1} has no name of its own, and is read as {name!r}")
        taken.add(fold(name))
        names[position] = name
    return names


def check_footer(rows: Sequence[Row], width: int, file: Input) -> None:
    """Refuse last rows that look like a total or a signature: loading them doubles sums, and dropping is a guess."""
    for index, (line, cells) in enumerate(rows):
        texts = [cell.strip() for cell in cells if cell.strip()]
        total = width > 1 and TOTAL.fullmatch(texts[0]) and all(map(_shape, texts[1:]))
        apart = index > 0 and line > rows[index - 1][0] + 1 and filled(rows[index - 1][1]) > 1
        remark = apart and not _shape(texts[0]) and all(filled(cells) == 1 for _, cells in rows[index:])
        if (total and all(filled(later) < width or TOTAL.match(later[0]) for _, later in rows[index + 1 :])) or (
            remark and " " in texts[0]
        ):
            raise TerminalError(
                f"{file.at(line)}: {texts[0][:80]!r} looks like a footer. Set footer_rows={len(rows) - index} "
                "to leave it out, or footer_rows=0 if it is data"
            )
