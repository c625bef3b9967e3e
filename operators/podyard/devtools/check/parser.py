"""The process that imports Airflow once, and forks for each file as the dag-processor does."""

import gc
import os
import pickle
import selectors
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from podyard.compat import dag_loading
from podyard.devtools.check import inspection
from podyard.devtools.check.facts import Finding, Parsed
from podyard.projects.source import Source

# Airflow's own time limit comes first, because it can tell the line.
_GRACE_SECONDS = 2


@dataclass
class _Child:
    file: str
    pid: int
    deadline: float
    output: bytearray = field(default_factory=bytearray)


def parse_all(
    bundles: dict[str, Path], timeout: float, pod_of: tuple[str, str] | None = None, wanted_id: str = ""
) -> list[Parsed]:
    """With `wanted_id`, first parses the project that the id names, and stops if the DAG is there."""
    files = [
        (team, root, path.relative_to(root)) for team, root in bundles.items() for path in dag_loading.find_files(root)
    ]
    likely = [each for each in files if wanted_id.startswith("__".join([*each[2].parts[:2], ""]))]
    _import_once([Source(root, str(file)) for _, root, file in likely or files])
    inspection.warm_up()
    gc.freeze()
    gc.enable()
    parsed: list[Parsed] = []
    for batch in (likely, [each for each in files if each not in likely]):
        jobs = [(str(file), partial(inspection.inspect_file, team, root, file, pod_of)) for team, root, file in batch]
        parsed += _in_forks(jobs, timeout)
        if any(dag.dag_id == wanted_id for file in parsed for dag in file.dags):
            break
    return parsed


def _import_once(sources: list[Source]) -> None:
    wanted = {(module, name) for source in sources for module, name, _ in source.imports()}
    for module, name in sorted(wanted):
        if module.startswith(("airflow.providers.", "podyard.", "kubernetes")):
            with suppress(Exception):
                getattr(import_module(module), name if module.startswith("podyard") else "__name__")


def _in_forks(jobs: Sequence[tuple[str, Callable[[], Parsed]]], timeout: float) -> Iterator[Parsed]:
    waiting, width = list(reversed(jobs)), min(os.cpu_count() or 1, 8)
    with selectors.DefaultSelector() as running:
        try:
            while waiting or running.get_map():
                while waiting and len(running.get_map()) < width:
                    file, job = waiting.pop()
                    reader, writer = os.pipe()
                    if (pid := os.fork()) == 0:
                        _work(file, job, writer)
                    os.close(writer)
                    child = _Child(file, pid, time.monotonic() + timeout + _GRACE_SECONDS)
                    running.register(reader, selectors.EVENT_READ, child)
                yield from _collect(running, timeout)
        finally:
            for key in running.get_map().values():
                _end(key.data.pid)


def _collect(running: selectors.BaseSelector, timeout: float) -> Iterator[Parsed]:
    soonest = min(key.data.deadline for key in running.get_map().values())
    ready = {key.fd for key, _ in running.select(max(soonest - time.monotonic(), 0))}
    for key in list(running.get_map().values()):
        child: _Child = key.data
        chunk = os.read(key.fd, 1 << 16) if key.fd in ready else None
        child.output += chunk or b""
        whole = len(child.output) == 8 + int.from_bytes(child.output[:8])
        if whole or chunk == b"" or (chunk is None and time.monotonic() >= child.deadline):
            running.unregister(key.fd)
            os.close(key.fd)
            code = _end(child.pid)
            if whole:
                yield pickle.loads(child.output[8:])
            elif chunk is None:
                yield Parsed([Finding(child.file, 1, "slow-parse", f"still parsing after {timeout:g} s")])
            else:
                how = f"signal {signal.Signals(-code).name}" if code < 0 else f"exit code {code}"
                yield Parsed([Finding(child.file, 1, "import", f"parsing this file ended the process, with {how}")])


def _work(file: str, job: Callable[[], Parsed], writer: int) -> NoReturn:
    try:
        # Its own group, so that whatever the file starts ends with it.
        os.setpgid(0, 0)
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        try:
            parsed = job()
        except BaseException:
            parsed = Parsed([Finding(file, 1, "import", f"could not be checked: {traceback.format_exc(limit=-3)}")])
        payload = pickle.dumps(parsed)
        with os.fdopen(writer, "wb") as pipe:
            pipe.write(len(payload).to_bytes(8) + payload)
    finally:
        os._exit(0)


def _end(pid: int) -> int:
    for kill in (os.killpg, os.kill):
        with suppress(OSError):
            kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def main() -> NoReturn:
    exchange = Path(sys.argv[1])
    exchange.write_bytes(pickle.dumps(parse_all(**pickle.loads(exchange.read_bytes()))))
    # Airflow takes longer to shut down than most folders take to check.
    os._exit(0)
