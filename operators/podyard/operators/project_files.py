"""Small files from a DAG's own folder. The loader's image has no DAGs, so they travel in the pod's Secret."""

import os
from collections.abc import Sequence
from pathlib import Path

from podyard.loaders.sources.globbing import Entry, FileTree, split_pattern

MOST_FILES = 50
MOST_BYTES = 900_000


class _Folder(FileTree):
    """The loader's own reading of a glob, without the cost of importing its file systems."""

    def children(self, folder: str) -> Sequence[Entry]:
        paths = Path(folder).iterdir() if Path(folder).is_dir() else ()
        return [entry for path in paths if (entry := self.child(folder, path.name))]

    def child(self, folder: str, name: str) -> Entry | None:
        path = Path(folder, name)
        if not path.exists():
            return None
        return Entry(str(path), path.is_dir(), size=path.stat().st_size, is_link=path.is_symlink())


def gather(pattern: str, dag_file: str, dag_file_in_bundle: str) -> tuple[str, dict[str, bytes]]:
    """The pattern as the pod is to see it, and the files that match by their paths there.

    A load knows a file by its path, so that path must not name the bundle's version.
    """
    here = Path(dag_file).parent
    there = Path("/dags", dag_file_in_bundle).parent
    in_pod = os.path.normpath(there / pattern)
    root, segments = split_pattern(pattern)
    # A part of the path may come from a run's conf, and the task's own pod holds tokens.
    if os.path.normpath(Path(dag_file_in_bundle).parent / root).split("/")[0] == ".." or ".." in segments:
        raise ValueError(f"{pattern} leads out of the folder of DAGs")
    found = _Folder().find(os.path.normpath(here / root), segments)
    if len(found) > MOST_FILES or sum(entry.size for entry in found) > MOST_BYTES:
        raise ValueError(
            f"{pattern} is too much for a DAG's folder, which can give a load {MOST_FILES} files and "
            f"{MOST_BYTES:,} bytes: put the data in a bucket, a share or a volume"
        )
    files = {os.path.normpath(there / os.path.relpath(e.path, here)): Path(e.path).read_bytes() for e in found}
    return in_pod, files
