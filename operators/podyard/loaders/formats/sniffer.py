"""Finds a CSV file's delimiter and quotes from its first rows, and refuses a file that can be read in two ways."""

import re
from collections.abc import Iterator

from podyard.loaders.errors import TerminalError
from podyard.loaders.formats.cells import InputFile
from podyard.loaders.formats.dialect import Dialect, count_lines, dialect_of, rows_of
from podyard.loaders.formats.header import count_filled, find_header, is_data, shape_of
from podyard.loaders.formats.options import NO_DELIMITER, ReadOptions

DELIMITERS = "\t;|,"
"""The order is the priority. If the comma ties with another, it is a decimal mark or part of a name."""
MAX_TITLE_ROWS = 5
PHRASE = re.compile(r"[A-Z][a-z]+ [a-z]+")
"""Matches one column name of two words, such as `Street address`. Two names would have the same case."""
OTHER_DELIMITER = re.compile(r"[^\w.@/'\"()+%&-]")


def sniff(text: str, delimiter: str | None, file: InputFile, options: ReadOptions) -> Dialect:
    """Returns the dialect under which the most lines belong to rows that are as wide as their header."""
    single = options.quoting == "single" or (options.quoting is True and re.match(r"'[^'\n]+'[\t;|,\r\n]", text))
    quote, head = "'" if single else '"' if options.quoting else "", text[: 2**16]
    marks = [delimiter] if delimiter else [mark for mark in DELIMITERS if mark in head]
    dialects = [dialect_of(mark, quote, options.backslash_escapes) for mark in marks]
    if delimiter or (len(marks) == 1 and re.match(rf'[^"\r\n]*[{marks[0]}]', head)):
        return dialects[0]
    fits = {dialect: fit for dialect in dialects if (fit := _fit(dialect, text))}
    tied = [dialect for dialect in fits if fits[dialect] == max(fits.values())]
    if tied:
        best = tied[0] if len(tied) == 1 else _break_tie(tied, text)
        unclear = [] if best else [tied[0].delimiter]
    else:
        best = dialect_of(NO_DELIMITER, quote, options.backslash_escapes)
        records = best.sample(text, 1)
        bare = [text[each.start : each.end] for each in records if not (quote and text.startswith(quote, each.start))]
        unclear = [mark for mark in marks if 2 * sum(_separates(mark, line) for line in bare) > len(records)]
        cells = [row[0] for _, row in rows_of(records)]
        unclear += [mark for top in range(MAX_TITLE_ROWS) for mark in _splitting_marks(cells[top:], top > 0)]
    if unclear or not best:
        raise TerminalError(
            f"{file.name}: it is not clear whether {unclear[0]!r} separates the columns. Set `delimiter` to the "
            "character that does, or to none for one column. If a title comes first, set `header_line`"
        )
    return best


def _fit(dialect: Dialect, text: str) -> float:
    """Returns the share of the first lines that fit the dialect, or 0 if the dialect finds no table."""
    records = dialect.sample(text, 1)
    if not (rows := rows_of(records)):
        return 0
    header = rows[index := find_header(rows)][1]
    if len(header) == 1:
        # A single name above rows such as `1,` and `2,` still shows a delimiter.
        return 0.5 * (len(rows) > 1 and all(len(cells) > 1 and not count_filled(cells[1:]) for _, cells in rows[1:]))
    prose = all(cell[:1] == " " and cell[1:2].isalpha() for _, cells in rows[1:] for cell in cells[1:])
    if prose and dialect.delimiter == "," and len(rows[0][1]) == 1 and not is_data(rows[2:] or rows):
        return 0  # This is one column of values such as `Smith, John`.
    fitting_lines = {
        line
        for line, cells in rows[index:]
        if len(cells) >= count_filled(header) and not count_filled(cells[len(header) :])
    }
    # A line with an open quote is not a title, but a row whose quoted value continues below.
    fitting_lines |= {line for line, cells in rows[: index + 1] if not "".join(cells).count('"') % 2}
    heights = {each.line: count_lines(text[each.start : each.end].rstrip()) + 1 for each in records}
    return sum(heights[line] for line in fitting_lines) / sum(heights.values())


def _break_tie(tied: list[Dialect], text: str) -> Dialect | None:
    """Picks the dialect under which the other delimiters are punctuation, else the only one without title rows."""
    untitled = []
    for dialect in tied:
        rows = rows_of(dialect.sample(text, 1))
        index, marks = find_header(rows), [each.delimiter for each in tied if each is not dialect]
        stray = any(_separates(mark, cell) for _, cells in rows[index + 1 :] for cell in cells for mark in marks)
        if count_filled(rows[index][1]) == 1:
            return None  # Rows such as `a,b,c;` have one mark between their fields and another at their end.
        if dialect.delimiter == "\t" or not stray:
            return dialect
        untitled += [dialect] * (index == 0)
    return untitled[0] if len(untitled) == 1 else None


def _separates(mark: str, cell: str) -> bool:
    """Whether the character separates values in the cell, rather than being a decimal mark or punctuation."""
    return not shape_of(cell) and bool(re.search(rf"[{mark}]{'(?! )' * (mark in ',;')}.", cell))


def _splitting_marks(cells: list[str], under_title: bool) -> Iterator[str]:
    """Yields the characters that split a single column's name and most of its values into equally many parts."""
    if len(cells) > 1 and all("  " in cell.strip() for cell in cells):
        yield " "  # The columns are aligned with spaces.
    for mark in dict.fromkeys(OTHER_DELIMITER.findall(cells[0].strip()) if len(cells) > 1 else ()):
        names, *rows = [cell.split(None if mark == " " else mark) for cell in cells]
        rows = [row for row in rows if len(row) == len(names)]
        typed = any(all(map(shape_of, column)) for column in zip(*rows, strict=True))
        if under_title and (not typed or any(map(shape_of, names)) or len(rows) < 2):
            continue
        words = (mark == " " or f"{mark} " in cells[0]) and (not typed or PHRASE.fullmatch(cells[0]))
        if 2 * len(rows) >= len(cells) and not words and not (len(names) == 2 and all(map(shape_of, cells[1:]))):
            yield mark
