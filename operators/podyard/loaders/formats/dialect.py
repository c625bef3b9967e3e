"""CSV taken apart in Python: slow but exact, for a file's first rows and for blocks that Arrow would misread."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import NamedTuple

from podyard.loaders.formats.header import SAMPLE_ROWS, Row, filled

LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")
ESCAPED = {"\\N": "", "\\n": "\n", "\\r": "\r", "\\t": "\t"}


class Record(NamedTuple):
    line: int
    fields: list[str]
    start: int
    end: int
    bad_quote: bool = False
    """The field after `fields` has a quote that does not enclose it. The record is then one line."""


def count_lines(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")


class Dialect:
    def __init__(self, delimiter: str, quote: str, escapes: bool):
        """`quote` is empty where quotes are plain text."""
        self.delimiter, self.quote, self.escapes = delimiter, quote, escapes
        q, mark = quote or r"\x00", re.escape(delimiter)
        stop, pad = rf"{mark}\r\n", "" if delimiter == " " else " *"
        backslash, escaped = (r"\\", r"|\\[\s\S]") if escapes else ("", "")
        quoted = rf"{pad}{q}([^{q}{backslash}]*+(?:(?:{q}{q}{escaped})[^{q}{backslash}]*+)*+)"
        # The rest of a quoted value that starts inside a bare field, as in `6"Cap, blue"`, where a separator is lost.
        # A latitude such as `59°54'50"N` is not one.
        lost = rf"(?![NSEW]{mark})[^{q}{stop} ][^{q}{stop}]*+{mark}[^{q}\r\n]++(?<!{mark}){q}(?![^{stop}])"
        lost = lost if quote == '"' else "(?!)"  # A single quote inside a field is an apostrophe.
        bare = rf"(?!{pad}{q}|[^{q}{stop}{backslash}]*+{q}{lost})(?:[^{stop}{backslash}]++{escaped})*+"
        # A bare field may hold an inch mark, or start with a quoted word, as in `"Нева" ООО`.
        worded = rf"{pad}{q}[^{q}{stop}{backslash}]*{q}[^{q}{stop}{backslash}]+"
        self._field = re.compile(rf"(?:{quoted}{q}{pad}|({worded}|{bare}))(?:({mark})|\r\n?|\n|\Z)")
        self._still_open = re.compile(rf"{quoted}\Z")
        self.sound = re.compile(
            rf"[^{q}]*+(?:(?:(?<![^{stop}]){q}[^{q}]*+(?:{q}{q}[^{q}]*+)*+{q}(?![^{stop}])"
            rf"|(?<=[^{stop}])(?<![{stop} ] )(?<!^ ){q}(?!{lost}))[^{q}]*+)*+".encode()
        )
        """Matches as far as Arrow's parser, which never complains of a quote, agrees with `records`."""

    def records(self, text: str, line: int, complete: bool = True) -> Iterator[Record]:
        """Unless the text is `complete`, stop before a record whose quote may close further on."""
        start = 0
        while start < len(text) and (whole := LINE.match(text, start)):
            if not (self.quote and self.quote in whole[1]) and not (self.escapes and "\\" in whole[1]):
                yield Record(line, whole[1].split(self.delimiter), start, whole.end())
                start, line = whole.end(), line + 1
                continue
            fields, end = [], start
            while match := self._field.match(text, end):
                fields.append(self._value(match[1], match[2]))
                end = match.end()
                if not match[3]:
                    break
            if not match and not complete and self._still_open.match(text, end):
                return
            end = end if match else whole.end()
            yield Record(line, fields, start, end, bad_quote=not match)
            start, line = end, line + (1 if end == whole.end() else count_lines(text[start:end]))

    def _value(self, quoted: str | None, bare: str) -> str:
        if not self.escapes:
            return bare if quoted is None else quoted.replace(self.quote * 2, self.quote)
        pairs = r"^\\N\Z|\\[\Wnrt]" + ("" if quoted is None else f"|{self.quote * 2}")
        return re.sub(pairs, lambda pair: ESCAPED.get(pair[0], pair[0][1]), quoted or bare or "")

    def sample(self, text: str, line: int) -> list[Record]:
        """The first records that are not empty."""
        records = self.records(text, line)
        return list(islice((each for each in records if each.bad_quote or filled(each.fields)), SAMPLE_ROWS))


dialect_of = cache(Dialect)


def rows_of(records: list[Record]) -> list[Row]:
    return [(record.line, record.fields) for record in records if not record.bad_quote]
