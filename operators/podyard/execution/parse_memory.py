"""Kills the largest parse before the dag-processor's container reaches its memory limit.

At the limit, Kubernetes with cgroup v2 kills every process of the container, so one file would stop all teams' parsing.
RLIMIT_AS would not serve: it counts address space, and libraries such as NumPy reserve far more than they use.
"""

import os
import threading
import time
from contextlib import suppress
from functools import partial

import psutil

RESERVE = 0.2
"""The share of the limit that is kept free, for what is allocated between two checks."""
FASTEST_GROWTH = 4 * 2**30
"""The assumed worst growth, in bytes a second. The next check is due before this rate would reach the reserve."""


def start_watching() -> None:
    if limit := os.environ.get("PODYARD_MEMORY_LIMIT_MI"):
        threading.Thread(target=_watch, args=(int(limit) * 2**20,), name="parse-memory", daemon=True).start()


def _watch(limit: int) -> None:
    while True:
        free = 0.0
        with suppress(psutil.Error):  # A parse may end while it is looked at.
            free = _check(psutil.Process(), limit)
        time.sleep(min(max(free / FASTEST_GROWTH, 0.02), 1))


def _check(manager: psutil.Process, limit: int) -> float:
    """Returns the bytes that are left before the reserve."""
    reserve, processes = limit * RESERVE, [manager, *manager.children(recursive=True)]
    # RSS counts the pages that forks share once for each of them. PSS is exact, but takes milliseconds to read.
    free = limit - reserve - _total("rss", processes)
    if free < reserve:
        free = limit - reserve - _total("pss", processes)
    if free < 0:
        parses = [[child, *child.children(recursive=True)] for child in manager.children()]
        largest = max(parses, key=partial(_total, "uss"), default=[])
        # If no parse is large, the manager itself has grown. Killing would then give every file an import error.
        if _total("uss", largest) > reserve:
            for process in largest:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
    return free


def _total(measure: str, processes: list[psutil.Process]) -> int:
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += getattr(process.memory_info() if measure == "rss" else process.memory_full_info(), measure)
    return total
