"""CSV taken apart in Python: slow but exact, for a file's first rows and for blocks that Arrow would misread."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import NamedTuple

from podyard.loaders.formats.header import SAMPLE_ROWS, Row, filled, find_header, is_data

DELIMITERS = "\t;|,"
"""By preference: where two fit equally well, the comma is a decimal mark or part of a name."""
NO_DELIMITER = "\x1f"
LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")
QUOTED = r'"([^"]*+(?:""[^"]*+)*+)'
STILL_OPEN = re.compile(rf" *{QUOTED}\Z")


class Record(NamedTuple):
    line: int
    fields: list[str]
    start: int
    end: int
    bad_quote: bool = False
    """The field after `fields` opens a quote and does not close it. The record is then one line."""


def count_lines(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")


class Dialect:
    def __init__(self, delimiter: str, quoting: bool):
        self.delimiter, self.quoting = delimiter, quoting
        stop = rf"{re.escape(delimiter)}\r\n"
        pad = "" if delimiter == " " else " *"
        # A quoted field; or a bare one, which may hold an inch mark or start with a quoted word, as in `"Нева" ООО`.
        self._field = re.compile(
            rf'(?:{pad}{QUOTED}"{pad}|({pad}"[^"{stop}]*"[^"{stop}]+|(?!{pad}")[^{stop}]*))(?:({re.escape(delimiter)})'
            r"|\r\n?|\n|\Z)"
        )
        self.sound = re.compile(
            rf'[^"]*+(?:(?:(?<![^{stop}])"[^"]*+(?:""[^"]*+)*+"(?![^{stop}])'
            rf'|(?<=[^{stop}])(?<![{stop} ] )(?<!^ )")[^"]*+)*+'.encode()
        )
        """Matches as far as Arrow's parser, which never complains of a quote, agrees with `records`."""

    def records(self, text: str, line: int, complete: bool = True) -> Iterator[Record]:
        """Unless the text is `complete`, stop before a record whose quote may close further on."""
        start = 0
        while start < len(text) and (whole := LINE.match(text, start)):
            if not self.quoting or '"' not in whole[1]:
                yield Record(line, whole[1].split(self.delimiter), start, whole.end())
                start, line = whole.end(), line + 1
                continue
            fields, end = [], start
            while match := self._field.match(text, end):
                fields.append(match[2] if match[1] is None else match[1].replace('""', '"'))
                end = match.end()
                if not match[3]:
                    break
            if not match and not complete and STILL_OPEN.match(text, end):
                return
            end = end if match else whole.end()
            yield Record(line, fields, start, end, bad_quote=not match)
            start, line = end, line + (1 if end == whole.end() else count_lines(text[start:end]))

    def sample(self, text: str, line: int) -> list[Record]:
        """The first records that are not empty."""
        records = self.records(text, line)
        return list(islice((each for each in records if each.bad_quote or filled(each.fields)), SAMPLE_ROWS))


dialect_of = cache(Dialect)


def rows_of(records: list[Record]) -> list[Row]:
    return [(record.line, record.fields) for record in records if not record.bad_quote]


def sniff(text: str, quoting: bool) -> str:
    """The delimiter under which most rows are as wide as their header."""
    head = text[: 2**16]
    marks = [mark for mark in DELIMITERS if mark in head]
    if len(marks) == 1 and re.match(rf'[^"\r\n]*[{marks[0]}]', head):
        return marks[0]
    scores = {mark: _fit(dialect_of(mark, quoting).sample(text, 1), mark) for mark in marks}
    fitting = {mark: score for mark, score in scores.items() if score is not None}
    return max(fitting, key=fitting.__getitem__) if fitting else NO_DELIMITER


def _fit(records: list[Record], delimiter: str) -> int | None:
    rows = rows_of(records)
    if not rows:
        return None
    index = find_header(rows)
    header = rows[index][1]
    if len(header) == 1:
        # A lone name over `1,` and `2,` still has a delimiter.
        trailing = len(rows) > 1 and all(len(cells) > 1 and not filled(cells[1:]) for _, cells in rows[1:])
        return 0 if trailing else None
    prose = all(cell[:1] == " " and cell[1:2].isalpha() for _, cells in rows[1:] for cell in cells[1:])
    if prose and delimiter == "," and len(rows[0][1]) == 1 and not is_data(rows[2:] or rows):
        return None  # One column of `Smith, John`.
    alike = sum(len(cells) >= filled(header) > 0 and not filled(cells[len(header) :]) for _, cells in rows[index:])
    return 2 * alike - (len(records) - index)
