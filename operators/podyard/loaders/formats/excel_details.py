"""What calamine does not tell of a cell: the zeros that its format puts in front, its digits, a missing result.

A quick search of a sheet's bytes shows whether it has any such cell, and only then is it parsed a second time.
"""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from posixpath import basename, join, normpath
from shutil import copyfileobj
from tempfile import TemporaryDirectory
from typing import IO, Any
from urllib.parse import unquote

from lxml import etree

from podyard.loaders.formats.archives import Unpacker, zip_parts
from podyard.loaders.formats.cells import BATCH_BYTES, Context, Input

Corrections = dict[tuple[int, int], Any]
"""By row and column from zero: text, a number as the bytes that spell it, or `Broken`."""

CODE_FORMAT = re.compile(r"0[0 -]*0")
LONG_NUMBER = re.compile(r"-?\d{14,}(?:\.\d\d?)?")
ODD_CELLS = [re.compile(pattern) for pattern in (rb"v>-?\d{14}", rb"f>(?:<(?:\w+:)?v ?/>|<v></v>)?</(?:\w+:)?c>")]


@dataclass(frozen=True)
class Broken:
    value: str


def _code(number: float, number_format: str) -> str | None:
    """A whole number under a format such as `00000` or `000-000`, if that gives it leading zeros."""
    mask = re.sub(r'[\\"]|;.*', "", number_format)
    if not CODE_FORMAT.fullmatch(mask) or number < 0 or number % 1 or len(str(int(number))) >= mask.count("0"):
        return None
    digits = iter(str(int(number)).zfill(mask.count("0")))
    return re.sub("0", lambda _: next(digits), mask)


def _is_code(number_format: str) -> bool:
    return _code(0, number_format) is not None


class Details:
    """An xlsb workbook has none that are read."""

    def __init__(self, file: Input, context: Context):
        self.file, self.context = file, context

    def corrections(self, sheet: str) -> Corrections:
        return {}

    def check_extent(self, last_row: int, last_column: int) -> None:
        """One stray cell far away would have memory taken for every cell up to it."""
        if (last_row + 1) * (last_column + 1) > self.context.options.limits.sheet_cells:
            what = f"a sheet reaches to row {last_row + 1} and column {last_column + 1}"
            raise self.context.past_limit(self.file.name, what, "sheet_cells")

    def _blocks(self, part: str) -> Iterator[bytes]:
        """Each overlaps the one before, so that no short match is cut in two."""
        with zipfile.ZipFile(self.file.path) as archive, archive.open(part) as stream:
            tail = b""
            while block := stream.read(BATCH_BYTES):
                yield tail + block
                tail = block[-100:]

    def _elements(self, part: str, tag: str) -> Iterator[Any]:
        with zipfile.ZipFile(self.file.path) as archive:
            if part in archive.namelist():
                with archive.open(part) as stream:
                    for _, element in etree.iterparse(stream, tag=f"{{*}}{tag}", resolve_entities=False):
                        yield element
                        element.clear()


def _attribute(element: Any, name: str, default: str = "") -> str:
    return next((str(value) for key, value in element.items() if key.endswith(f"}}{name}")), default)


def _column(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters))) - 1


class _Xlsx(Details):
    def __init__(self, file: Input, context: Context):
        super().__init__(file, context)
        book = self._links("")["officeDocument"]
        links = self._links(book)
        self.parts = {each.get("name"): links.get(_attribute(each, "id"), "") for each in self._elements(book, "sheet")}
        part = links.get("styles", "")
        formats = {each.get("numFmtId"): each.get("formatCode", "") for each in self._elements(part, "numFmt")}
        codes = {key: code for key, code in formats.items() if _is_code(code)}
        styles = [each.get("numFmtId") for group in self._elements(part, "cellXfs") for each in group]
        self.codes = {str(index): codes[key] for index, key in enumerate(styles) if key in codes}

    def _links(self, part: str) -> dict[str, str]:
        """The parts that this one refers to, by their id and by their type."""
        links = self._elements(re.sub("[^/]*$", r"_rels/\g<0>.rels", part, count=1), "Relationship")
        return {
            key: each.get("Target")[1:] for each in links for key in (each.get("Id"), basename(each.get("Type", "")))
        }

    def corrections(self, sheet: str) -> Corrections:
        found: Corrections = {}
        if not (self.codes or self._is_odd(self.parts[sheet])):
            return found
        row, last_column = -1, 0
        for cells in self._elements(self.parts[sheet], "row"):
            row, column = int(cells.get("r", row + 2)) - 1, -1
            for cell in cells:
                column = _column(cell.get("r").rstrip("0123456789")) if cell.get("r") else column + 1
                if len(cell):
                    last_column = max(last_column, column)
                    self.check_extent(row, last_column)
                    if cell.get("t", "n") == "n" and (value := self._number(cell)):
                        found[row, column] = value
        return found

    def _number(self, cell: Any) -> str | bytes | Broken | None:
        text = cell.findtext("{*}v")
        if not text:
            return Broken("an uncalculated formula") if cell.find("{*}f") is not None else None
        if LONG_NUMBER.fullmatch(text):
            return (
                self.codes.get(cell.get("s")) and _code(int(text.split(".")[0]), self.codes[cell.get("s")])
            ) or text.encode()
        return _code(float(text), self.codes[cell.get("s")]) if cell.get("s") in self.codes else None

    def _is_odd(self, part: str) -> bool:
        rows, columns = 0, 26
        for block in self._blocks(part):
            if any(pattern.search(block) for pattern in ODD_CELLS):
                return True
            rows = max(rows, *map(int, re.findall(rb'row r="(\d+)', block)), 0)
            wide = set(re.findall(rb' r="([A-Z]{2,})', block))
            columns = max(columns, *(_column(letters.decode()) + 1 for letters in wide), 0)
        return not rows or rows * columns > self.context.options.limits.sheet_cells


class _Ods(Details):
    def corrections(self, sheet: str) -> Corrections:
        found: Corrections = {}
        odd = re.compile(rb'p>0[\d -]|value="-?\d{14}|type="error"|repeated="\d{3}')
        if not any(map(odd.search, self._blocks("content.xml"))):
            return found
        row = last_column = 0
        for cells in self._elements("content.xml", "table-row"):
            if _attribute(next(cells.iterancestors("{*}table")), "name") != sheet:
                continue
            rows, column = range(row, row + int(_attribute(cells, "number-rows-repeated", "1"))), 0
            for cell in cells:
                columns = range(column, column + int(_attribute(cell, "number-columns-repeated", "1")))
                if _attribute(cell, "value-type"):
                    last_column = max(last_column, columns.stop - 1)
                    self.check_extent(rows.stop - 1, last_column)
                    if value := self._cell(cell):
                        found |= dict.fromkeys(product(rows, columns), value)
                column = columns.stop
            row = rows.stop
        return found

    @staticmethod
    def _cell(cell: Any) -> str | bytes | Broken | None:
        shown, number = (
            "".join(text for line in cell.iterfind("{*}p") for text in line.itertext()),
            _attribute(cell, "value"),
        )
        if "error" in cell.values():
            return Broken(shown)
        if re.fullmatch(r"0[\d -]*\d", shown) and number.isdigit() and int(re.sub(r"\D", "", shown)) == int(number):
            return shown
        return number.encode() if LONG_NUMBER.fullmatch(number) else None


class _Xls(Details):
    def corrections(self, sheet: str) -> Corrections:
        import xlrd

        with xlrd.open_workbook(self.file.path, io.StringIO(), formatting_info=True, on_demand=True) as book:
            codes = {key: each.format_str for key, each in book.format_map.items() if _is_code(each.format_str or "")}
            styles = {
                index: codes[each.format_key] for index, each in enumerate(book.xf_list) if each.format_key in codes
            }
            return {
                (row, column): code
                for row, cells in enumerate(book.sheet_by_name(sheet).get_rows() if styles else ())
                for column, cell in enumerate(cells)
                if cell.ctype == xlrd.XL_CELL_NUMBER and (code := _code(cell.value, styles.get(cell.xf_index, "")))
            }


@contextmanager
def plain_copy(file: Input, context: Context) -> Iterator[Input]:
    """The workbook under the suffix of its true format, and zipped as Excel does it, since calamine reads no other."""
    with TemporaryDirectory() as folder, file.path.open("rb") as stream:
        path = Path(folder, "book")
        if stream.read(2) != b"PK":
            path.symlink_to(file.path.resolve())
            # An xlsx file with a password is a stream of this name, in the container of an xls file.
            suffix = ".xlsx" if "EncryptedPackage".encode("utf-16-le") in stream.read() else ".xls"
        else:
            with zipfile.ZipFile(stream) as source, zipfile.ZipFile(path, "w") as target:
                Unpacker(file, context).check_size(sum(entry.file_size for entry in source.infolist()))
                parts = zip_parts(source)
                for written, entry in parts.items():
                    name = written if "content.xml" in parts else written.lower()  # Only ods tells cases apart.
                    with source.open(entry) as reader, target.open(name, "w", force_zip64=True) as writer:
                        copyfileobj(_absolute_links(name, reader) if name.endswith(".rels") else reader, writer)
            suffix = ".ods" if "content.xml" in parts else ".xlsb" if "xl/workbook.bin" in parts else ".xlsx"
        yield replace(file, path=path.rename(path.with_suffix(suffix)))


def _absolute_links(name: str, part: IO[bytes]) -> IO[bytes]:
    links = etree.parse(part, etree.XMLParser(resolve_entities=False))
    for link in links.iterfind("{*}Relationship"):
        link.set(
            "Target", normpath(join("/", name, "../..", unquote(link.get("Target", "")).replace("\\", "/").lower()))
        )
    return io.BytesIO(etree.tostring(links))


def details_of(file: Input, context: Context) -> Details:
    return {".xlsx": _Xlsx, ".ods": _Ods, ".xls": _Xls}.get(file.path.suffix, Details)(file, context)
