"""What the number of files costs: the hub's build of a push, and the unpacking that a new task pod does."""

import io
import tempfile
import time
from pathlib import Path

from podyard.hub.dags.publisher import Publisher
from podyard.hub.dags.store import DagArchiveStore
from podyard.projects import files
from tests.projects.trees import make_settings, write_files


def _cpu_milliseconds(work):
    started = time.process_time()
    work()
    return f"{(time.process_time() - started) * 1000:.0f}"


def _row(count, root):
    source = "".join(f"step_{line} = task(lambda: '__PROJECT_ID__.{{0}}.{line * 7919}')\n" for line in range(40))
    dags = {f"first/p{number // 10}/dag_{number}.py": source.format(number) for number in range(count)}
    write_files(root / "dags", dags | {f"first/p{number}/config.yml": "project_id: p" for number in range(count // 10)})
    store = DagArchiveStore(root / "volume")
    build = _cpu_milliseconds(Publisher(make_settings(), store, root / "dags").poll)
    version = store.latest("first")
    archive = store.archive("first", version).read_bytes()
    unpack = _cpu_milliseconds(lambda: files.write(files.unpack(io.BytesIO(archive), version), root / "pod"))
    return f"| {count} | {build} | {len(archive) // 1024} | {unpack} |"


def main():
    print("| DAG files of one team | Hub's build, CPU ms | Archive, KiB | Unpacking in a task pod, CPU ms |")
    print("|---|---|---|---|")
    for count in (10, 100, 1000):
        with tempfile.TemporaryDirectory() as folder:
            print(_row(count, Path(folder)))
