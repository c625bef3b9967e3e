"""Helpers that use a source as the engine does, without reading or writing rows."""

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import TypeAdapter

from podyard.loaders.formats.options import ReadOptions
from podyard.loaders.sources import open_source
from podyard.loaders.sources.spec import SourceSpec

SPECS = TypeAdapter(SourceSpec)


def opened(read=None, **fields):
    return closing(open_source(SPECS.validate_python(fields), ReadOptions(**read or {})))


def fetched(**fields):
    """Returns the content of each item's files, by its key."""
    with opened(**fields) as source, TemporaryDirectory() as scratch:
        return {
            item.key: [file.path.read_bytes() for file in item.fetch(Path(scratch, str(number)))]
            for number, item in enumerate(source.items())
        }


def contents(**fields):
    return [content for files in fetched(**fields).values() for content in files]


def write(root, *names):
    """Writes files whose content is their own name."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
