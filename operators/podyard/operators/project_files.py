"""Finds the files in a DAG's folder that a load reads. The loader's image has no DAGs, so they go in a Secret."""

import os
from pathlib import Path
from urllib.parse import unquote

from airflow.sdk.exceptions import AirflowFailException

from podyard.loaders.sources.globbing import split_pattern
from podyard.loaders.sources.local import LocalTree
from podyard.operators.pod import runs_locally

MAX_FILES = 50
MAX_BYTES = 900_000


def locate(pattern: str, dag_file: str, dag_file_in_bundle: str) -> tuple[str, dict[str, bytes]]:
    """Returns the `path` option as the load must see it, and the files to copy into the pod, by their paths there.

    A load identifies a file by its path, so the path in the pod does not contain the bundle's version. `..` is
    restricted because the pattern may come from a run's conf, and both the task's pod and the loader's hold secrets.
    """
    if pattern.lower().startswith(("/", "file://")) and ".." in unquote(pattern).split("/"):
        raise AirflowFailException(f"{pattern}: an absolute path may not contain `..`")
    if pattern.lower().startswith(("/", "file://", "s3://", "gs://")):
        return pattern, {}
    here, in_pod = Path(dag_file).parent, Path("/dags", dag_file_in_bundle).parent
    if runs_locally():
        return str(here / pattern), {}
    root, segments = split_pattern(pattern)
    if os.path.normpath(Path(dag_file_in_bundle).parent / root).split("/")[0] == ".." or ".." in segments:
        raise AirflowFailException(f"{pattern} leads out of the folder of DAGs")
    found = LocalTree().find(os.path.normpath(here / root), segments)
    if len(found) > MAX_FILES or sum(entry.size for entry in found) > MAX_BYTES:
        raise AirflowFailException(
            f"{pattern} matches too much. A load can take from a DAG's folder at most {MAX_FILES} files and "
            f"{MAX_BYTES:,} bytes: put the data in a bucket, a share or a volume"
        )
    files = {os.path.normpath(in_pod / os.path.relpath(e.path, here)): Path(e.path).read_bytes() for e in found}
    return os.path.normpath(in_pod / pattern), files
