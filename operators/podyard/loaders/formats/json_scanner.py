"""Reads JSON text one value at a time, without holding the whole file in memory."""

import json
import re
from collections.abc import Iterator
from typing import Any

from podyard.loaders.errors import TerminalError
from podyard.loaders.formats.cells import Context, InputFile
from podyard.loaders.formats.records import Record
from podyard.loaders.formats.text import text_blocks

SPACE = re.compile(r"[ \t\r\n\x1e]*")
LOOKAHEAD = 2**12


class Malformed(TerminalError):
    def __init__(self, where: str, reason: str):
        super().__init__(f"{where}: {reason}")
        self.reason = reason


class Scanner:
    """Holds a sliding window of the file's text, and tracks the line number of its position."""

    def __init__(self, file: InputFile, context: Context):
        self.file, self.context = file, context
        self._blocks = text_blocks(file)
        self.text, self.position, self._dropped = "", 0, 0
        self._line, self._counted = 1, 0
        self.duplicate: str | None = None
        # Numbers are kept as the bytes of their text, so that no digit is lost.
        self._decode = json.JSONDecoder(
            parse_float=str.encode, parse_int=str.encode, parse_constant=str.encode, object_pairs_hook=self._object
        ).raw_decode

    def close(self) -> None:
        self._blocks.close()

    @property
    def offset(self) -> int:
        return self._dropped + self.position

    def line(self) -> int:
        self._line += self.text.count("\n", self._counted, self.position)
        self._counted = self.position
        return self._line

    def error(self, reason: str) -> Malformed:
        return Malformed(self.file.at(self.line()), reason)

    def peek(self) -> str:
        """Skips whitespace and returns the next character, or an empty string at the end of the file."""
        while True:
            self.position = SPACE.match(self.text, self.position).end()  # type: ignore[union-attr]
            if self.position + LOOKAHEAD < len(self.text) or not self._read_more():
                return self.text[self.position : self.position + 1]

    def value(self) -> Any:
        while True:
            try:
                value, end = self._decode(self.text, self.position)
            except json.JSONDecodeError as error:
                truncated = error.pos + 16 > len(self.text) or error.msg.startswith("Unterminated")
                if not (truncated and self._read_more()):
                    line = self.line() + self.text.count("\n", self.position, error.pos)
                    self.duplicate = None
                    reason = f"this is not valid JSON: {error.msg.removesuffix(' at')} at character {error.colno}"
                    raise Malformed(self.file.at(line), reason) from None
            else:
                if end + 16 < len(self.text) or not self._read_more():
                    self.position = end
                    return value

    def elements(self) -> Iterator[None]:
        """Yields at the start of each element of a list. The caller must then read the element."""
        return self._each("]")

    def each_key(self) -> Iterator[str]:
        for _ in self._each("}"):
            if self.peek() != '"':
                raise self.error("this is not valid JSON: a key in quotes must come here")
            key = self.value()
            self._expect(":")
            yield key

    def rest_of_line(self) -> str:
        while (end := self.text.find("\n", self.position)) < 0 and self._read_more():
            pass
        start, self.position = self.position, end if end >= 0 else len(self.text)
        return self.text[start : self.position]

    def _each(self, closing: str) -> Iterator[None]:
        self.position += 1
        while self.peek() != closing:
            yield
            if self._expect("," + closing) == closing:
                return
        self.position += 1

    def _expect(self, allowed: str) -> str:
        character = self.peek()
        if not character or character not in allowed:
            raise self.error(f"this is not valid JSON: {' or '.join(map(repr, allowed))} must come here")
        self.position += 1
        return character

    def _read_more(self) -> bool:
        block = next(self._blocks, "")
        if block:
            self.context.check_row_size(len(self.text) - self.position, self.file, self.line())
            self._dropped += self.position
            self.text, self.position, self._counted = self.text[self.position :] + block, 0, 0
        return bool(block)

    def _object(self, pairs: list[tuple[str, Any]]) -> Record:
        record = dict(pairs)
        if len(record) < len(pairs):
            self.duplicate = next((key for key, value in pairs if record[key] != value), self.duplicate)
        return record
