"""The attachments of a mail that is on disk.

The `email` package holds a message in memory many times over, so it is given only the headers. Bodies are found by
their boundaries and decoded in pieces.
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

from podyard.loaders.sources.media import data_suffix

_PIECE = 2**16
_MAX_HEADERS = 2**20
_MAX_DEPTH = 30


class DamagedError(Exception):
    """A part cannot be decoded to what its sender meant."""


@dataclass(frozen=True)
class Attachment:
    name: str
    message_id: str
    """Of the innermost mail, so that an attachment is the same one when it is forwarded."""
    headers: Message
    file: IO[bytes]
    start: int
    end: int
    whole: bool

    def content(self) -> Iterator[bytes]:
        """Valid until the next attachment is asked for."""
        if not self.whole:
            raise DamagedError("the mail is cut short")
        encoding = _transfer_encoding(self.headers)
        pieces = _pieces(self.file, self.start, self.end)
        if encoding == "base64":
            return _base64(pieces)
        if encoding == "quoted-printable":
            return map(binascii.a2b_qp, pieces)
        if encoding in ("", "7bit", "8bit", "binary"):
            return pieces
        raise DamagedError(f"its transfer encoding is {encoding!r}")


def attachments(file: IO[bytes]) -> Iterator[Attachment]:
    if not (size := file.seek(0, SEEK_END)):
        raise DamagedError("the server gave none of it")
    return _walk(file, 0, size, message_id=None, whole=True, depth=0)


def parse_headers(raw: bytes) -> Message:
    return HeaderParser().parsestr(raw.decode(errors="replace"))


def readable(value: str | None) -> str:
    """A header's text, with its encoded words decoded wherever they stand."""
    text = re.sub(r"\r?\n", "", value or "")
    try:
        return "".join(
            part if isinstance(part, str) else part.decode(charset or "raw-unicode-escape", "replace")
            for part, charset in decode_header(text)
        )
    except (LookupError, HeaderParseError):
        return text


def _walk(
    file: IO[bytes], start: int, end: int, message_id: str | None, whole: bool, depth: int
) -> Iterator[Attachment]:
    if depth > _MAX_DEPTH:
        raise DamagedError(f"its parts are nested more than {_MAX_DEPTH} deep")
    raw = bytearray()
    file.seek(start)
    while (line := file.readline(min(end - file.tell(), _MAX_HEADERS - len(raw)))).strip(b"\r\n"):
        raw += line
    headers, start = parse_headers(bytes(raw)), file.tell()
    message_id = message_id or _identity(headers)
    name = readable(headers.get_filename()).strip()
    part = Attachment(name, message_id, headers, file, start, end, whole)
    if headers.get_content_maintype() == "multipart":
        for first, last, closed in _split(file, start, end, headers.get_boundary("").encode()):
            yield from _walk(file, first, last, message_id, closed, depth + 1)
    elif headers.get_content_type() in ("message/rfc822", "message/global") or name.lower().endswith(".eml"):
        with TemporaryFile() as forwarded:
            forwarded.writelines(part.content())
            yield from _walk(forwarded, 0, forwarded.tell(), None, True, depth + 1)
    elif name or headers.get_content_disposition() == "attachment" or data_suffix(headers.get_content_type()):
        yield part


def _identity(headers: Message) -> str:
    if message_id := "".join((headers["Message-ID"] or "").split()).strip("<>"):
        return message_id
    # What the sender wrote stays the same in every folder and on every server, unlike the UID.
    written = "\n".join(" ".join((headers[name] or "").split()) for name in ("Date", "From", "To", "Subject"))
    return hashlib.sha256(written.encode()).hexdigest()[:32]


def _split(file: IO[bytes], start: int, end: int, boundary: bytes) -> Iterator[tuple[int, int, bool]]:
    """Where each part starts and ends, and whether a boundary follows it."""
    delimiter = re.compile(rb"^--" + re.escape(boundary) + rb"(--)?[ \t]*\r?$\n?", re.MULTILINE)
    first, offset, before = None, start, b""
    for piece in _pieces(file, start, end):
        for match in delimiter.finditer(piece):
            if first is not None:
                # The line break in front of a boundary belongs to the boundary.
                line_break = 2 if (before + piece[: match.start()]).endswith(b"\r\n") else 1
                yield first, max(first, offset + match.start() - line_break), True
            if match[1]:
                return
            first = offset + match.end()
        offset, before = offset + len(piece), piece[-2:]
    if first is None:
        raise DamagedError("its parts cannot be found")
    yield first, end, False


def _pieces(file: IO[bytes], start: int, end: int) -> Iterator[bytes]:
    """A range of the file, cut at line ends. Others may move about in the file between two pieces."""
    while start < end:
        file.seek(start)
        piece = file.read(min(_PIECE, end - start))
        piece += file.readline(min(_MAX_HEADERS, end - start - len(piece)))
        start += len(piece)
        yield piece


def _transfer_encoding(headers: Message) -> str:
    return (headers["Content-Transfer-Encoding"] or "").strip().lower()


def _base64(pieces: Iterator[bytes]) -> Iterator[bytes]:
    rest = b""
    try:
        for piece in pieces:
            text = rest + piece.translate(None, b" \t\r\n")
            cut = len(text) - len(text) % 4
            # Some senders encode line by line, which puts padding in the middle.
            for run in re.findall(rb"[^=]+=*|=+", text[:cut]) if b"=" in text[: cut - 2] else [text[:cut]]:
                yield binascii.a2b_base64(run, strict_mode=True)
            rest = text[cut:]
        if rest:
            raise DamagedError("its base64 is cut short")
    except binascii.Error:
        raise DamagedError("its base64 is damaged") from None
