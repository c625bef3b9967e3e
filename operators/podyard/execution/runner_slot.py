"""Runs one task in a fork of the runner, and removes the processes and files that the task leaves behind.

The fork is a subreaper: Linux makes it the parent of each process whose own parent ends. It therefore finds all of the
task's processes, also those that start a new session.
"""

import ctypes
import os
import tempfile
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

import psutil

from podyard.execution import warm_start
from podyard.execution.dag_bundle import SLOT_VARIABLE
from podyard.projects import files

_PR_SET_CHILD_SUBREAPER = 36


def run_task(workload: bytes, slot_number: int, folder: Path) -> int:
    """Returns the exit code of the task's supervisor, or the number of the signal that killed it."""
    os.setsid()
    become_subreaper()
    if not (supervisor := os.fork()):
        os.environ[SLOT_VARIABLE] = str(slot_number)
        os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = str(folder)
        # A sensor's next poke has the same log path, and may start before this one has sent its last line.
        os.environ["AIRFLOW__LOGGING__BASE_LOG_FOLDER"] = str(folder / ".logs")
        os.chdir(folder)
        os._exit(warm_start.supervise(workload))
    # This also reaps the task's orphans as they end, as the init process of a pod does.
    while (ended := os.wait())[0] != supervisor:
        pass
    clean_up(folder)
    return abs(os.waitstatus_to_exitcode(ended[1]))


def become_subreaper() -> None:
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "The runner could not become a subreaper")


def clean_up(folder: Path, other_slots: Container[int] = ()) -> None:
    """Kills this process's descendants, except `other_slots` and theirs, and removes the task's folder."""
    while children := [child for child in psutil.Process().children() if child.pid not in other_slots]:
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        for child in children:
            os.waitpid(child.pid, 0)
    files.remove(folder)
