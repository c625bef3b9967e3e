"""From bytes to text: UTF-8, unless the `encoding` option or the server names another."""

import codecs
from collections.abc import Generator, Iterator

from podyard.loaders.errors import TerminalError
from podyard.loaders.formats.cells import BATCH_BYTES, Input

ZEROS = "it has NUL bytes, so it is damaged or is not"


def undecodable(file: Input, problem: str = "this is not") -> TerminalError:
    return TerminalError(
        f"{file.name}: {problem} {file.encoding or 'UTF-8'} text. Set `encoding`, such as cp1251, cp1252 or utf-16"
    )


def text_blocks(file: Input) -> Generator[str, None, None]:
    try:
        with file.path.open(encoding=file.encoding or "utf-8", newline="") as stream:
            block = stream.read(BATCH_BYTES).removeprefix("\ufeff")
            while block:
                # UTF-16 without its mark decodes as UTF-8, but is full of zeros.
                if "\0" in block:
                    raise undecodable(file, ZEROS)
                yield block
                block = stream.read(BATCH_BYTES)
    except (UnicodeError, LookupError):
        raise undecodable(file) from None


def utf8_blocks(file: Input) -> Iterator[bytes]:
    """The same as UTF-8. A file that should be so already is left for its parser to check."""
    if file.encoding not in (None, "utf-8"):
        yield from map(str.encode, text_blocks(file))
        return
    with file.path.open("rb", buffering=0) as stream:
        block = stream.read(BATCH_BYTES).removeprefix(codecs.BOM_UTF8)
        while block:
            if b"\0" in block:
                raise undecodable(file, ZEROS)
            yield block
            block = stream.read(BATCH_BYTES)
