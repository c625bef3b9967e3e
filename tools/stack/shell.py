"""Helpers for every step: paths, subprocesses, waits, file locks and progress lines."""

import fcntl
import hashlib
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"
STATE = ROOT / ".stack"


class StackError(Exception):
    """A step failed. The message gives the step and the cause, so it is printed without a traceback."""


def run(*command: object, timeout: float = 600, check: bool = True, **options: Any) -> str:
    """Runs a command and returns its stdout. The error for a failure holds the end of its output."""
    words = [str(word) for word in command]
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    try:
        result = subprocess.run(words, capture_output=True, text=True, timeout=timeout, **options)
    except FileNotFoundError as error:
        raise StackError(f"cannot run `{shlex.join(words)}`: {error.filename} was not found") from None
    except subprocess.TimeoutExpired as error:
        output = ((error.stdout or b"") + (error.stderr or b"")).decode(errors="replace")
        raise StackError(f"`{shlex.join(words)}` took over {timeout:.0f} s\n{tail(output)}") from None
    if check and result.returncode:
        raise StackError(f"`{shlex.join(words)}` ended with {result.returncode}\n{tail(result.stdout + result.stderr)}")
    return result.stdout


def tail(text: str, lines: int = 40) -> str:
    return "\n".join(text.splitlines()[-lines:])


def wait_for(what: str, probe: Callable[[], Any], timeout: float = 120, interval: float = 0.5) -> Any:
    """Returns the first true result of `probe`. A long wait polls less often, to save CPU."""
    began = time.monotonic()
    while not (result := probe()):
        if (waited := time.monotonic() - began) > timeout:
            raise StackError(f"waited {timeout:.0f} s for {what}")
        time.sleep(min(max(interval, waited / 10), 3 * interval))
    return result


def say(text: str) -> None:
    sys.stderr.write(f"{text}\n")  # A single write keeps the lines of two threads apart.


@contextmanager
def step(title: str) -> Iterator[None]:
    say(f"... {title}")
    started = time.monotonic()
    try:
        yield
    except StackError as error:
        raise StackError(f"{title}: {error}") from None
    say(f"ok  {title} ({time.monotonic() - started:.0f} s)")


@contextmanager
def locked(file: Path, *, shared: bool = False, timeout: float = 1800) -> Iterator[None]:
    """Keep two `make` or pytest processes from doing the same work at once."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("a") as handle:

        def acquire() -> bool:
            try:
                fcntl.flock(handle, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            return True

        wait_for(f"another process to release {file}", acquire, timeout, interval=0.2)
        yield


def fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
