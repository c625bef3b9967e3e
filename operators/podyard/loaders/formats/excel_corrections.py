"""Recovers what calamine loses of a cell: leading zeros from its format, long numbers and missing formula results.

A sheet is parsed a second time only if a quick search of its bytes finds such a cell.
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
from podyard.loaders.formats.cells import BATCH_BYTES, Context, InputFile

Corrections = dict[tuple[int, int], Any]
"""The correct values by zero-based row and column: text, a number's digits as bytes, or an `InvalidCell`."""

ZERO_PADDED_FORMAT = re.compile(r"0[0 -]*0")
LONG_NUMBER = re.compile(r"-?\d{14,}(?:\.\d\d?)?")
SUSPECT_CELLS = [re.compile(pattern) for pattern in (rb"v>-?\d{14}", rb"f>(?:<(?:\w+:)?v ?/>|<v></v>)?</(?:\w+:)?c>")]


@dataclass(frozen=True)
class InvalidCell:
    value: str


def _zero_padded(number: float, number_format: str) -> str | None:
    """Applies a format such as `00000` or `000-000` to a whole number, if that adds leading zeros."""
    mask = re.sub(r'[\\"]|;.*', "", number_format)
    if not ZERO_PADDED_FORMAT.fullmatch(mask) or number < 0 or number % 1 or len(str(int(number))) >= mask.count("0"):
        return None
    digits = iter(str(int(number)).zfill(mask.count("0")))
    return re.sub("0", lambda _: next(digits), mask)


def _pads_with_zeros(number_format: str) -> bool:
    return _zero_padded(0, number_format) is not None


class Corrector:
    """Finds the cells to correct in one workbook. This base class finds none, and is used for xlsb."""

    def __init__(self, file: InputFile, context: Context):
        self.file, self.context = file, context

    def corrections(self, sheet: str) -> Corrections:
        return {}

    def check_extent(self, last_row: int, last_column: int) -> None:
        """Refuses an oversized sheet. One distant cell would allocate memory for every cell before it."""
        if (last_row + 1) * (last_column + 1) > self.context.options.limits.sheet_cells:
            what = f"a sheet reaches to row {last_row + 1} and column {last_column + 1}"
            raise self.context.limit_error(self.file.name, what, "sheet_cells")

    def _blocks(self, part: str) -> Iterator[bytes]:
        """Yields the bytes of a part in overlapping blocks, so that no short match is cut in two."""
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


def _column_index(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters))) - 1


class _Xlsx(Corrector):
    def __init__(self, file: InputFile, context: Context):
        super().__init__(file, context)
        book = self._links("")["officeDocument"]
        links = self._links(book)
        self.parts = {each.get("name"): links.get(_attribute(each, "id"), "") for each in self._elements(book, "sheet")}
        part = links.get("styles", "")
        formats = {each.get("numFmtId"): each.get("formatCode", "") for each in self._elements(part, "numFmt")}
        codes = {key: code for key, code in formats.items() if _pads_with_zeros(code)}
        styles = [each.get("numFmtId") for group in self._elements(part, "cellXfs") for each in group]
        self.codes = {str(index): codes[key] for index, key in enumerate(styles) if key in codes}

    def _links(self, part: str) -> dict[str, str]:
        """Returns the parts that this part refers to, keyed both by their id and by their type."""
        links = self._elements(re.sub("[^/]*$", r"_rels/\g<0>.rels", part, count=1), "Relationship")
        return {
            key: each.get("Target")[1:] for each in links for key in (each.get("Id"), basename(each.get("Type", "")))
        }

    def corrections(self, sheet: str) -> Corrections:
        found: Corrections = {}
        if not (self.codes or self._needs_parsing(self.parts[sheet])):
            return found
        row, last_column = -1, 0
        for cells in self._elements(self.parts[sheet], "row"):
            row, column = int(cells.get("r", row + 2)) - 1, -1
            for cell in cells:
                column = _column_index(cell.get("r").rstrip("0123456789")) if cell.get("r") else column + 1
                if len(cell):
                    last_column = max(last_column, column)
                    self.check_extent(row, last_column)
                    if cell.get("t", "n") == "n" and (value := self._number(cell)):
                        found[row, column] = value
        return found

    def _number(self, cell: Any) -> str | bytes | InvalidCell | None:
        text = cell.findtext("{*}v")
        if not text:
            return InvalidCell("an uncalculated formula") if cell.find("{*}f") is not None else None
        number_format = self.codes.get(cell.get("s"))
        if LONG_NUMBER.fullmatch(text):
            return (number_format and _zero_padded(int(text.split(".")[0]), number_format)) or text.encode()
        return _zero_padded(float(text), number_format) if number_format else None

    def _needs_parsing(self, part: str) -> bool:
        rows, columns = 0, 26
        for block in self._blocks(part):
            if any(pattern.search(block) for pattern in SUSPECT_CELLS):
                return True
            rows = max(rows, *map(int, re.findall(rb'row r="(\d+)', block)), 0)
            wide = set(re.findall(rb' r="([A-Z]{2,})', block))
            columns = max(columns, *(_column_index(letters.decode()) + 1 for letters in wide), 0)
        return not rows or rows * columns > self.context.options.limits.sheet_cells


class _Ods(Corrector):
    def corrections(self, sheet: str) -> Corrections:
        found: Corrections = {}
        suspect = re.compile(rb'p>0[\d -]|value="-?\d{14}|type="error"|repeated="\d{3}')
        if not any(map(suspect.search, self._blocks("content.xml"))):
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
    def _cell(cell: Any) -> str | bytes | InvalidCell | None:
        shown = "".join(text for line in cell.iterfind("{*}p") for text in line.itertext())
        number = _attribute(cell, "value")
        if "error" in cell.values():
            return InvalidCell(shown)
        if re.fullmatch(r"0[\d -]*\d", shown) and number.isdigit() and int(re.sub(r"\D", "", shown)) == int(number):
            return shown
        return number.encode() if LONG_NUMBER.fullmatch(number) else None


class _Xls(Corrector):
    def corrections(self, sheet: str) -> Corrections:
        import xlrd

        with xlrd.open_workbook(self.file.path, io.StringIO(), formatting_info=True, on_demand=True) as book:
            codes = {
                key: each.format_str for key, each in book.format_map.items() if _pads_with_zeros(each.format_str or "")
            }
            styles = {
                index: codes[each.format_key] for index, each in enumerate(book.xf_list) if each.format_key in codes
            }
            return {
                (row, column): code
                for row, cells in enumerate(book.sheet_by_name(sheet).get_rows() if styles else ())
                for column, cell in enumerate(cells)
                if cell.ctype == xlrd.XL_CELL_NUMBER
                and (code := _zero_padded(cell.value, styles.get(cell.xf_index, "")))
            }


@contextmanager
def normalized_copy(file: InputFile, context: Context) -> Iterator[InputFile]:
    """Copies the workbook with the suffix of its real format and Excel's zip layout, which calamine requires."""
    with TemporaryDirectory() as folder, file.path.open("rb") as stream:
        path = Path(folder, "book")
        if stream.read(2) != b"PK":
            path.symlink_to(file.path.resolve())
            # An encrypted xlsx file is an xls container that holds a stream of this name.
            suffix = ".xlsx" if "EncryptedPackage".encode("utf-16-le") in stream.read() else ".xls"
        else:
            with zipfile.ZipFile(stream) as source, zipfile.ZipFile(path, "w") as target:
                Unpacker(file, context).check_size(sum(entry.file_size for entry in source.infolist()))
                parts = zip_parts(source)
                for written, entry in parts.items():
                    name = written if "content.xml" in parts else written.lower()  # Only ods is case-sensitive.
                    with source.open(entry) as reader, target.open(name, "w", force_zip64=True) as writer:
                        copyfileobj(_absolute_links(name, reader) if name.endswith(".rels") else reader, writer)
            suffix = ".ods" if "content.xml" in parts else ".xlsb" if "xl/workbook.bin" in parts else ".xlsx"
        yield replace(file, path=path.rename(path.with_suffix(suffix)))


def _absolute_links(name: str, part: IO[bytes]) -> IO[bytes]:
    links = etree.parse(part, etree.XMLParser(resolve_entities=False))
    for link in links.iterfind("{*}Relationship"):
        target = unquote(link.get("Target", "")).replace("\\", "/").lower()
        link.set("Target", normpath(join("/", name, "../..", target)))
    return io.BytesIO(etree.tostring(links))


def corrector_for(file: InputFile, context: Context) -> Corrector:
    return {".xlsx": _Xlsx, ".ods": _Ods, ".xls": _Xls}.get(file.path.suffix, Corrector)(file, context)
