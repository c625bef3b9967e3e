"""Applies the `skip_rows` option, which leaves out rows by the text of one cell."""

import re
from dataclasses import replace
from itertools import compress

import pyarrow.compute as pc

from podyard.loaders.columns.values import trimmed
from podyard.loaders.errors import TerminalError
from podyard.loaders.formats.cells import Cells, Context
from podyard.loaders.formats.names import fold


def without_skipped(cells: Cells, context: Context) -> Cells:
    file = cells.origin(0)
    for name, patterns in context.options.skip_rows.items():
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            if (text := cells.texts().get(fold(name))) is None:
                raise TerminalError(f"{file.name}: `skip_rows` names {name!r}, which the input does not have")
            like = re.sub(r"[%_\\]", r"\\\g<0>", pattern).replace("*", "%")
            keep = pc.invert(pc.match_like(trimmed(text).fill_null(""), like, ignore_case=True))
            if keep.false_count:
                context.note(f"{file.name}: left out the rows whose {name!r} is {pattern!r}")
                values = [replace(each, array=each.array.filter(keep)) for each in cells.values]
                lines = list(compress(cells.lines, keep.tolist()))
                cells = replace(cells, values=values, lines=lines, parts=[(file, len(lines))])
    return cells
