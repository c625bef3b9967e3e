"""CSV and TSV. Arrow parses each block whose quotes are sound; a block with anything odd is taken apart in Python."""

import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import accumulate, compress, islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from podyard.loaders.columns.values import Style, Values, raw_bytes, trimmed
from podyard.loaders.errors import TerminalError
from podyard.loaders.formats.cells import Cells, Context, Input
from podyard.loaders.formats.dialect import LINE, Record, count_lines, dialect_of, rows_of, sniff
from podyard.loaders.formats.header import FOOTER_ROWS, check_footer, column_names, filled, split_header
from podyard.loaders.formats.text import undecodable, utf8_blocks

HINT = re.compile(r'"?sep=(.)"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE | re.ASCII)
BAD_QUOTE = "a quote is never closed, or is not doubled within quotes (if quotes are plain text, set quoting=false)"
SHEET_WIDTH = 2**14
"""A spreadsheet may pad its rows with separators up to this."""
TAIL_BYTES = 2**16
"""Held back from each block, so that the last block has the whole footer."""


def read(file: Input, context: Context) -> Iterator[Cells]:
    blocks = utf8_blocks(file)
    data = b"".join(islice(blocks, 1))
    following = next(blocks, None)
    table = _Table(file, context)
    data = table.read_header(data, complete=following is None)
    if not table.names:
        return
    while following is not None:
        cells, used = table.parse(data, _line_start(data, len(data) - TAIL_BYTES), complete=False)
        yield cells
        context.check_row_size(len(data) - used, file, table.line, "a row is too long, or a quote is never closed")
        data, following = data[used:] + following, next(blocks, None)
    yield from table.parse_last(data.removesuffix(b"\x1a"))


def _line_start(data: bytes, position: int) -> int:
    """Where the line that holds this position starts."""
    position = max(position, 0)
    start = data.rfind(b"\n", 0, position) + 1
    start = max(start, data.rfind(b"\r", start, position) + 1)
    return start + 1 if data[max(start - 1, 0) : start + 1] == b"\r\n" and start else start


class _Table:
    def __init__(self, file: Input, context: Context):
        self.file, self.context, self.options = file, context, context.options
        self.line = 1
        self.names: dict[int, str] = {}

    def read_header(self, data: bytes, complete: bool) -> bytes:
        """Learn the dialect and the names, and return what follows them."""
        text = self._decode(data if complete else data[: _line_start(data, len(data) - 1) or None])
        hint = HINT.match(text)
        start = hint.end() if hint else 0
        self.line += bool(hint)
        while self.line < (self.options.header_line or 0) and start < len(text) and (line := LINE.match(text, start)):
            start, self.line = line.end(), self.line + 1
        rest = text[start:]
        delimiter = self.options.delimiter or (hint[1] if hint else sniff(rest, self.options.quoting))
        self.dialect = dialect_of(delimiter, self.options.quoting)
        sample = self.dialect.sample(rest, self.line)
        if sample and sample[0].bad_quote and (len(sample) == 1 or len(sample[0].fields) >= len(sample[1].fields) - 1):
            raise TerminalError(f"{self.file.at(sample[0].line)}: {BAD_QUOTE}")
        sample = [record for record in sample if not record.bad_quote]
        if (widest := max((len(record.fields) for record in sample), default=0)) > SHEET_WIDTH:
            self.context.check_width(widest, self.file)
        header, taken = split_header(rows_of(sample), self.file, self.context)
        self.header = self.options.column_names or list(header[1] if header else ())
        body = [record.fields for record in sample[taken:]]
        unnamed = [position for position, name in enumerate(self.header) if not name.strip()]
        used = {position for position in unnamed if any(filled(row[position : position + 1]) for row in body)}
        self.names = column_names(self.header, used, self.file, self.context)
        self._learn_widths(body)
        end = sample[taken - 1].end if taken else 0
        self.line += count_lines(rest[:end])
        return data[len(text[: start + end].encode()) :]

    def _learn_widths(self, body: list[list[str]]) -> None:
        """Separators at the ends of rows are allowed only if they are the file's habit: one alone is a shifted row."""
        needed = max(self.names, default=0) + 1
        widths = Counter(len(row) for row in body if len(row) >= needed and not filled(row[needed:]))
        self.width = min(widths, key=lambda width: (-widths[width], width), default=needed)
        self.widths = range(needed, max(self.width, len(self.header)) + 1)
        self.spare = [position for position in range(self.widths[-1]) if position not in self.names]
        self.padded = needed > 1 and all(name.startswith(" ") or name.endswith(" ") for name in self.header[1:needed])

    def parse_last(self, data: bytes) -> Iterator[Cells]:
        footer = self.options.footer_rows
        starts = [len(data)]
        blank = b" \r\n" + self.dialect.delimiter.encode()
        for _ in range(FOOTER_ROWS if footer is None else footer):
            starts.append(_line_start(data, len(data[: starts[-1]].rstrip(blank)) - 1))
        if footer:
            self.context.note(f"{self.file.name}: left out the last {footer} rows")
        elif footer is None:
            above = data[: starts[-1]]
            line = self.line + above.count(b"\n") + above.count(b"\r") - above.count(b"\r\n")
            tail = self.dialect.sample(self._decode(data[starts[-1] :]), line)
            if not any(record.bad_quote for record in tail):
                check_footer(rows_of(tail), len(self.names), self.file)
        yield self.parse(data, starts[-1] if footer else len(data), complete=True)[0]

    def parse(self, data: bytes, end: int, complete: bool) -> tuple[Cells, int]:
        """The rows up to `end`, or up to a quote that is open there; and where they stop."""
        quotes = self.options.quoting and data.find(b'"', 0, end) >= 0
        sound = self._sound_end(data, end) if quotes else end
        if sound >= (end if complete else end // 2) and (cells := self._with_arrow(data, sound, quotes)):
            return cells, sound
        text = self._decode(data[:end])
        rows, lines, stop = [], array("q"), 0
        for record in self.dialect.records(text, self.line, complete):
            stop = record.end
            if problem := self._problem(record):
                self.context.reject(self.file, record.line, *problem, text[record.start : stop].rstrip("\r\n"))
            elif filled(record.fields):
                rows.append(record.fields)
                lines.append(record.line)
        self.line += count_lines(text[:stop])
        columns = [pa.array([row[position] or None for row in rows], pa.string()) for position in self.names]
        return self.cells(columns, lines), end - len(text[stop:].encode())

    def cells(self, columns: Sequence[pa.Array], lines: Sequence[int]) -> Cells:
        style = Style.POINT if self.dialect.delimiter == "," else Style.REGIONAL
        if self.padded:
            columns = [trimmed(column) for column in columns]
        values = [Values(name, column, style) for name, column in zip(self.names.values(), columns, strict=True)]
        return Cells(values, lines, [(self.file, len(lines))])

    def _sound_end(self, data: bytes, end: int) -> int:
        for _ in range(8):
            match = self.dialect.sound.match(data, 0, end)
            if not match or match.end() == end:
                return end
            end = _line_start(data, match.end())
        return 0

    def _with_arrow(self, data: bytes, end: int, quotes: bool) -> Cells | None:
        positions = [str(position) for position in range(self.width)]
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data)[:end],
                pyarrow.csv.ReadOptions(column_names=positions, use_threads=False, block_size=end + 1),
                pyarrow.csv.ParseOptions(
                    delimiter=self.dialect.delimiter, quote_char=quotes and '"', ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(positions, pa.string()), null_values=[""], strings_can_be_null=True
                ),
            )
        except pa.ArrowInvalid:
            return None
        count = len(table)
        columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
        if any(columns[position].null_count < count for position in self.spare if position < self.width):
            return None
        columns = [columns[position] for position in self.names]
        if pc.starts_with(columns[-1], self.header[max(self.names)] or "\0").true_count and self._repeats(columns):
            return None
        lines: Sequence[int] = range(self.line, self.line + count + 1)
        if quotes and any(b"\n" in raw or b"\r" in raw for raw in map(raw_bytes, columns)):
            breaks = [pc.count_substring_regex(column, r"\r\n?|\n").fill_null(0) for column in columns]
            lines = array("q", accumulate(pc.add(reduce(pc.add, breaks), 1).to_pylist(), initial=self.line))
        self.line, lines = lines[-1], lines[:-1]
        if all(column.null_count or pc.utf8_is_space(column).true_count for column in columns):
            keep = reduce(pc.or_, [trimmed(column).is_valid() for column in columns])
            if keep.false_count:
                columns, lines = [column.filter(keep) for column in columns], array("q", compress(lines, keep.tolist()))
        return self.cells(columns, lines)

    def _repeats(self, columns: Sequence[pa.Array]) -> bool:
        pairs = zip(self.names, columns, strict=True)
        return all(pc.equal(column, self.header[position]).true_count for position, column in pairs)

    def _problem(self, record: Record) -> tuple[str | None, str] | None:
        """The column at fault, and what is wrong."""
        fields = record.fields
        if record.bad_quote:
            return self.names.get(len(fields)), BAD_QUOTE
        if len(fields) not in self.widths and filled(fields):
            hint = " (for titles or a footer, see `header_line` and `footer_rows`)"
            column = self.names.get(len(fields)) or self.names[max(self.names)]
            return column, f"the row has {len(fields)} fields, but the header has {self.widths[0]}{hint}"
        for position in self.spare:
            if filled(fields[position : position + 1]):
                return None, f"field {position + 1} has a value, but no name in the header (see `column_names`)"
        if fields == self.header and len(self.names) > 1 and not self.options.header_line:
            return None, "the row repeats the header (if it is data, or the header is there, set `header_line`)"
        return None

    def _decode(self, data: bytes) -> str:
        try:
            return data.decode()
        except UnicodeDecodeError:
            raise undecodable(self.file) from None
