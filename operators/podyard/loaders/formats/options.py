"""The options for reading files. DAG files import this module, so it must not import pyarrow."""

import codecs
import re
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, SecretStr

from podyard.loaders.model import SpecModel

Format = Literal["csv", "excel", "json", "jsonl", "xml", "parquet"]
TYPE_NAME = re.compile(
    r"text|integer|float|boolean|date|time|timestamp|timestamptz|decimal(?:\((\d{1,2}), ?(\d{1,2})\))?"
)
MAX_DIGITS = 38
NO_DELIMITER = "\x1f"


def _type_name(name: str) -> str:
    match = TYPE_NAME.fullmatch(name)
    if not match:
        raise ValueError(
            f"{name!r} is not a type: use text, integer, decimal, decimal(18,2), float, boolean, date, time, "
            "timestamp or timestamptz"
        )
    if match[1] and not max(int(match[2]), 1) <= int(match[1]) <= MAX_DIGITS:
        raise ValueError(f"{name}: the precision must be from the scale up to {MAX_DIGITS}")
    return name


def _encoding(name: str) -> str:
    try:
        b"x\0\0\0".decode(name, "ignore")
    except LookupError:
        raise ValueError(f"{name!r} is not a text encoding: try cp1251, cp1252 or utf-16") from None
    return codecs.lookup(name).name


def _delimiter(text: str) -> str:
    text = {"tab": "\t", "\\t": "\t", "space": " ", "none": NO_DELIMITER}.get(text, text)
    if len(text) != 1 or text in '"\r\n\0':
        raise ValueError("the delimiter must be one character, or `tab`, `space` or `none`")
    return text


def _date_format(text: str) -> str:
    used = re.findall(r"%(.?)", text)
    if unknown := set(used) - set("YymdbBHIMSfpz"):
        raise ValueError(f"%{min(unknown)} is not supported: use %Y %y %m %b %B %d %H %I %M %S %f %p %z")
    if any(sum(used.count(letter) for letter in part) != 1 for part in ("Yy", "mbB", "d")):
        raise ValueError("a date format needs one year, one month and one day, such as %d/%m/%Y")
    return text


def _timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone: use a name such as Europe/Oslo") from None
    return name


DateFormat = Annotated[str, AfterValidator(_date_format)]
DecimalMark = Literal[".", ","]


class Limits(SpecModel):
    """An input that exceeds one of these limits is refused."""

    unpacked_bytes: int = Field(default=20 * 2**30, gt=0)
    """The bytes that one archive or workbook may unpack to, nested archives included."""
    unpack_ratio: int = Field(default=500, gt=0)
    """How many times its own size an archive or workbook may unpack to, once past 256 MiB."""
    archive_depth: int = Field(default=4, ge=0)
    """How deep archives may be nested. A `.tar.gz` counts as two."""
    archive_members: int = Field(default=100_000, gt=0)
    """The maximum number of files in one archive, nested archives included."""
    field_bytes: int = Field(default=4 * 2**20, gt=0)
    """The maximum size of one value."""
    columns: int = Field(default=1600, gt=0)
    """The maximum number of columns in a load."""
    sheet_cells: int = Field(default=50_000_000, gt=0)
    """The maximum number of cells (rows times columns) in one sheet, which is held in memory."""


class ReadOptions(SpecModel):
    """Options for what cannot be detected from the input. Ordinary files need none of them."""

    format: Format | None = None
    """The file format. By default it is detected from the file's first bytes and its name."""
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    """The encoding of CSV, JSON, and XML that declares none. By default UTF-8. A byte order mark overrides it."""
    delimiter: Annotated[str, AfterValidator(_delimiter)] | None = None
    """The CSV delimiter. By default a comma, semicolon, tab or bar, whichever the file uses."""
    quoting: bool | Literal["double", "single"] = True
    """The quotes that a CSV file uses, or false if `"` is an ordinary character."""
    backslash_escapes: bool = False
    """Whether a backslash in a CSV file escapes the next character, as in MySQL's exports."""
    short_rows: bool = False
    """Whether a CSV row may omit the empty fields at its end."""
    header_line: int | None = Field(default=None, ge=1)
    """The line or row that holds the column names. By default it is the first one after any titles."""
    column_names: list[str] | None = Field(default=None, min_length=1)
    """The column names of a CSV file or sheet that has no header. With `header_line`, they replace the header."""
    subheader_rows: int | None = Field(default=None, ge=0, le=50)
    """How many rows to skip under the header. By default a row of units or column numbers there is an error."""
    footer_rows: int | None = Field(default=None, ge=0)
    """How many rows to skip at the end of each CSV file or sheet. By default a total there is an error."""
    skip_rows: dict[str, str | list[str]] = {}
    """Leaves out the rows of a CSV or sheet whose cell matches, by column name, such as `{"payee": "Subtotal*"}`."""
    irregular_rows: Literal["fail", "keep"] = "fail"
    """Whether a row that looks like a total, a heading or another table's header is an error or data."""
    columns: dict[str, Annotated[str, AfterValidator(_type_name)]] = {}
    """Declared types by column name, such as `{"amount": "decimal(18,2)"}`."""
    date_format: DateFormat | dict[str, DateFormat] | None = None
    """A date format such as `%d/%m/%Y`, for all columns or by name."""
    decimal_mark: DecimalMark | dict[str, DecimalMark] | None = None
    """The decimal mark, which decides whether `1,234` is a fraction, for all columns or by name."""
    timezone: Annotated[str, AfterValidator(_timezone)] | None = None
    """The time zone of timestamps that have no offset."""
    null_values: list[str] = []
    """Texts, such as `NULL`, that count as an empty cell."""
    sheet: str | None = None
    """A sheet's name, or a pattern such as `*`. It is required when several sheets hold data."""
    records: str | None = None
    """The path to the rows in JSON or XML, such as `data.items`; `.` makes the whole document one row."""
    lists: list[str] = []
    """XML elements of a record, such as `lines.line`, that are a list even when no record has more than one."""
    members: str | None = None
    """A pattern for the files to read from an archive, such as `*.csv`. By default all of them."""
    archive_password: SecretStr | None = None
    """The password of a zip or 7z archive."""
    max_rejects: int = Field(default=0, ge=0)
    """How many bad rows may go to the rejects file before the load fails."""
    limits: Limits = Field(default_factory=Limits)
