"""How many rows a page of an API holds, by the same rules as the load that will read it."""

from podyard.loaders.formats.cells import Context
from podyard.loaders.formats.files import all_cells
from podyard.loaders.formats.options import ReadOptions
from podyard.loaders.items import File


def count_records(page: File, options: ReadOptions) -> int:
    """Rows that will be rejected count too, since the server counted them."""
    context = Context(options)
    return sum(len(cells.lines) for cells in all_cells([page], context)) + len(context.rejects)
