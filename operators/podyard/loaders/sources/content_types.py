"""Derives a file's format, encoding and suffix from a `Content-Type` header."""

import codecs
import re
from contextlib import suppress
from pathlib import Path

from podyard.loaders.items import File

# Senders label a CSV as Excel, and anything at all as text, so only these types decide the format.
_FORMATS = {
    r"[^;]*(ndjson|jsonl|json-?lines)": "jsonl",
    r"[^;]*[/+]json\b": "json",
    r"(application|text)/(\w+\+)?xml\b": "xml",
    r"text/(csv|tab-separated-values)": "csv",
}
_SUFFIXES = {
    r"text/csv|text/comma-separated-values|application/(x-)?csv": ".csv",
    r"text/tab-separated-values": ".tsv",
    r"application/(x-)?(ndjson|jsonl|json-?lines)": ".jsonl",
    r"(application|text)/json": ".json",
    r"(application|text)/xml": ".xml",
    r"application/vnd\.openxmlformats-officedocument\.spreadsheetml\.sheet": ".xlsx",
    r"application/vnd\.ms-excel": ".xls",
    r"application/vnd\.oasis\.opendocument\.spreadsheet": ".ods",
    r"application/(vnd\.apache\.|x-)parquet": ".parquet",
    r"application/(x-)?zip(-compressed)?": ".zip",
    r"application/(x-)?gzip": ".gz",
    r"application/x-7z-compressed": ".7z",
    r"application/octet-stream": ".bin",
}


def data_suffix(media_type: str) -> str | None:
    """Returns the usual suffix of a file of this type, if it is a type that may hold rows."""
    return next((suffix for pattern, suffix in _SUFFIXES.items() if re.fullmatch(pattern, media_type)), None)


def typed_file(name: str, path: Path, content_type: str | None) -> File:
    content_type = (content_type or "").strip().lower()
    kind = next((kind for pattern, kind in _FORMATS.items() if re.match(pattern, content_type)), None)
    encoding = None
    if charset := re.search(r'charset="?([\w.:-]+)', content_type):
        with suppress(LookupError):
            encoding = codecs.lookup(charset[1]).name
    # ASCII and UTF-8 are left to the reader's default, which also handles a byte order mark.
    return File(name, path, kind, None if encoding in ("ascii", "utf-8") else encoding)
