"""From bytes to text: a byte order mark decides, then the `encoding` option or the server, and else it is UTF-8."""

import codecs
from collections.abc import Generator, Iterator

import webencodings

from podyard.loaders.errors import TerminalError
from podyard.loaders.formats.cells import BATCH_BYTES, Input

ZEROS = "it has NUL bytes, so it is damaged or is not"


def text_start(file: Input) -> tuple[str, str]:
    """The file's first characters, and the name of its encoding."""
    name = file.encoding or "utf-8"
    with file.path.open("rb", buffering=0) as stream:
        text, used = webencodings.decode(stream.read(1024), webencodings.Encoding(name, codecs.lookup(name)), "ignore")
    if name.startswith("utf-32"):
        return "", name  # Its byte order mark starts like that of UTF-16.
    return text, used.codec_info.name


def undecodable(file: Input, problem: str = "this is not") -> TerminalError:
    name = text_start(file)[1].upper()
    return TerminalError(f"{file.name}: {problem} {name} text. Set `encoding`, such as cp1251, cp1252 or utf-16")


def text_blocks(file: Input) -> Generator[str, None, None]:
    try:
        with file.path.open(encoding=text_start(file)[1], newline="") as stream:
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
    if text_start(file)[1] != "utf-8":
        yield from map(str.encode, text_blocks(file))
        return
    with file.path.open("rb", buffering=0) as stream:
        block = stream.read(BATCH_BYTES).removeprefix(codecs.BOM_UTF8)
        while block:
            if b"\0" in block:
                raise undecodable(file, ZEROS)
            yield block
            block = stream.read(BATCH_BYTES)
