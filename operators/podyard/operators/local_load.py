"""Runs a load in a subprocess instead of a pod, for `podyard run`."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory


def load_arguments(subcommand: str, spec: str | Path, result: str | Path) -> list[str]:
    return [subcommand, "--spec", str(spec), "--result-file", str(result), "--report"]


def load_locally(subcommand: str, spec: bytes, log: Callable[[str], None]) -> tuple[int, str]:
    """Returns the exit code, and the result that a pod would leave as its termination message."""
    with TemporaryDirectory() as folder:
        spec_file, result_file = Path(folder, "spec.json"), Path(folder, "result.json")
        spec_file.write_bytes(spec)
        result_file.touch()
        arguments = load_arguments(subcommand, spec_file, result_file)
        command = [sys.executable, "-c", "from podyard.cli import main; main()", *arguments]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
            try:
                for line in process.stdout or ():
                    log(line.decode(errors="backslashreplace").rstrip("\n"))
                process.wait()
            finally:
                process.kill()
        return process.returncode, result_file.read_text("utf-8")
