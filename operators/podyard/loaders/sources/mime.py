"""Extracts the attachments from a mail in a file.

The `email` package holds a message in memory many times over, so it is given only the headers. Bodies are found by
their boundaries and decoded in chunks.
"""

import binascii
import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from email.parser import HeaderParser
from io import SEEK_END
from tempfile import TemporaryFile
from typing import IO

from podyard.loaders.sources.content_types import data_suffix

_CHUNK_BYTES = 2**16
_MAX_HEADERS = 2**20
_MAX_DEPTH = 30


class DamagedPartError(Exception):
    """A part of a mail cannot be decoded."""


@dataclass(frozen=True)
class Attachment:
    name: str
    message_id: str
    """The id of the innermost mail, so that an attachment keeps its key when its mail is forwarded."""
    headers: Message
    file: IO[bytes]
    start: int
    end: int
    is_complete: bool

    def content(self) -> Iterator[bytes]:
        """Yields the decoded content. It must be read before the next attachment is requested."""
        if not self.is_complete:
            raise DamagedPartError("the mail is cut short")
        encoding = (self.headers["Content-Transfer-Encoding"] or "").strip().lower()
        chunks = _chunks(self.file, self.start, self.end)
        if encoding == "base64":
            return _base64(chunks)
        if encoding == "quoted-printable":
            return map(binascii.a2b_qp, chunks)
        if encoding in ("", "7bit", "8bit", "binary"):
            return chunks
        raise DamagedPartError(f"its transfer encoding is {encoding!r}")


def attachments(file: IO[bytes]) -> Iterator[Attachment]:
    if not (size := file.seek(0, SEEK_END)):
        raise DamagedPartError("the server sent no content")
    return _walk(file, 0, size, message_id=None, is_complete=True, depth=0)


def parse_headers(raw: bytes) -> Message:
    return HeaderParser().parsestr(raw.decode(errors="replace"))


def header_text(value: str | None) -> str:
    """Decodes a header's encoded words (RFC 2047), also where they are not separated from other text."""
    text = re.sub(r"\r?\n", "", value or "")
    try:
        return "".join(
            part if isinstance(part, str) else part.decode(charset or "raw-unicode-escape", "replace")
            for part, charset in decode_header(text)
        )
    except (LookupError, HeaderParseError):
        return text


def _walk(
    file: IO[bytes], start: int, end: int, message_id: str | None, is_complete: bool, depth: int
) -> Iterator[Attachment]:
    if depth > _MAX_DEPTH:
        raise DamagedPartError(f"its parts are nested more than {_MAX_DEPTH} deep")
    raw = bytearray()
    file.seek(start)
    while (line := file.readline(min(end - file.tell(), _MAX_HEADERS - len(raw)))).strip(b"\r\n"):
        raw += line
    headers, start = parse_headers(bytes(raw)), file.tell()
    message_id = message_id or _message_id(headers)
    name = header_text(headers.get_filename()).strip()
    part = Attachment(name, message_id, headers, file, start, end, is_complete)
    if headers.get_content_maintype() == "multipart":
        for first, last, closed in _split(file, start, end, headers.get_boundary("").encode()):
            yield from _walk(file, first, last, message_id, closed, depth + 1)
    elif headers.get_content_type() in ("message/rfc822", "message/global") or name.lower().endswith(".eml"):
        with TemporaryFile() as forwarded:
            forwarded.writelines(part.content())
            yield from _walk(forwarded, 0, forwarded.tell(), None, True, depth + 1)
    elif name or headers.get_content_disposition() == "attachment" or data_suffix(headers.get_content_type()):
        yield part


def _message_id(headers: Message) -> str:
    if message_id := "".join((headers["Message-ID"] or "").split()).strip("<>"):
        return message_id
    # These headers stay the same in every folder and on every server, unlike the UID.
    written = "\n".join(" ".join((headers[name] or "").split()) for name in ("Date", "From", "To", "Subject"))
    return hashlib.sha256(written.encode()).hexdigest()[:32]


def _split(file: IO[bytes], start: int, end: int, boundary: bytes) -> Iterator[tuple[int, int, bool]]:
    """Yields the start and end of each part of a multipart body, and whether a boundary follows the part."""
    delimiter = re.compile(rb"^--" + re.escape(boundary) + rb"(--)?[ \t]*\r?$\n?", re.MULTILINE)
    first, offset, before = None, start, b""
    for chunk in _chunks(file, start, end):
        for match in delimiter.finditer(chunk):
            if first is not None:
                # The line break in front of a boundary belongs to the boundary.
                line_break = 2 if (before + chunk[: match.start()]).endswith(b"\r\n") else 1
                yield first, max(first, offset + match.start() - line_break), True
            if match[1]:
                return
            first = offset + match.end()
        offset, before = offset + len(chunk), chunk[-2:]
    if first is None:
        raise DamagedPartError("its parts cannot be found")
    yield first, end, False


def _chunks(file: IO[bytes], start: int, end: int) -> Iterator[bytes]:
    """Yields a range of the file in chunks that end with a line. The caller may seek between two chunks."""
    while start < end:
        file.seek(start)
        chunk = file.read(min(_CHUNK_BYTES, end - start))
        chunk += file.readline(min(_MAX_HEADERS, end - start - len(chunk)))
        start += len(chunk)
        yield chunk


def _base64(chunks: Iterator[bytes]) -> Iterator[bytes]:
    rest = b""
    try:
        for chunk in chunks:
            text = rest + chunk.translate(None, b" \t\r\n")
            cut = len(text) - len(text) % 4
            # Some senders encode line by line, which puts padding in the middle.
            for run in re.findall(rb"[^=]+=*|=+", text[:cut]) if b"=" in text[: cut - 2] else [text[:cut]]:
                yield binascii.a2b_base64(run, strict_mode=True)
            rest = text[cut:]
        if rest:
            raise DamagedPartError("its base64 is cut short")
    except binascii.Error:
        raise DamagedPartError("its base64 is damaged") from None
