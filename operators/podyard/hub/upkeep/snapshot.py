"""What a backup holds of the hub's volume, as a tar stream: monitoring history, DAG versions and perhaps logs."""

import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from podyard.hub import storage
from podyard.hub.records.routes import store as history
from podyard.hub.records.store import Store

_HISTORY = "records.sqlite"


def take(*, with_logs: bool) -> Iterator[bytes]:
    folders = [name for name in ("dags", *(["logs"] if with_logs else [])) if (storage.root() / name).exists()]
    with tempfile.TemporaryDirectory() as scratch:
        with closing(Store(Path(scratch, _HISTORY), 0)) as copy:
            history().copy_to(copy)
        # Which version is the latest is for git to say.
        command = ["tar", "-c", "--exclude=dags/*/latest", "--exclude=dags/*/partial", "-C", scratch, _HISTORY]
        command += ["-C", str(storage.root()), *folders] if folders else []
        with subprocess.Popen(command, stdout=subprocess.PIPE) as tar:
            assert tar.stdout
            while chunk := tar.stdout.read(1 << 20):
                yield chunk
    # 1 is a log that grew, or went to the bucket, while it was read.
    if tar.returncode not in (0, 1):
        raise OSError(f"tar ended with {tar.returncode}")


def put_back(archive: Path) -> None:
    """The history is replaced. Files are only added."""
    with tarfile.open(archive) as tar, tempfile.TemporaryDirectory() as scratch:
        for member in tar:
            present = storage.root() / member.name
            if member.name == _HISTORY:
                tar.extract(member, scratch, filter="data")
                with closing(Store(Path(scratch, _HISTORY), 0)) as copy:
                    copy.copy_to(history())
            elif member.isfile() and not (present.exists() and present.stat().st_size >= member.size):
                tar.extract(member, storage.root(), filter="data")
