"""Runs `podyard check` from a team's own test suite."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path


def assert_dags_pass(dags: Path | str, values: Sequence[Path | str] = (), environment: str | None = None) -> None:
    """Raises an AssertionError with the whole report if `podyard check` finds an error."""
    __tracebackhide__ = True
    options = [f"--values={file}" for file in values] + ([f"--env={environment}"] if environment else [])
    command = [sys.executable, "-P", "-m", "podyard", "check", *options, "--", str(dags)]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if result.returncode:
        raise AssertionError(f"podyard check found errors:\n{result.stdout}")
