"""Runs a load as a process of this machine, for `podyard run`."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory


def load_command(name: str, spec: str | Path, result: str | Path) -> list[str]:
    return [name, "--spec", str(spec), "--result-file", str(result), "--report"]


def load_locally(name: str, spec: bytes, log: Callable[[str], None]) -> tuple[int, str]:
    """The exit code, and what would have been the termination message."""
    with TemporaryDirectory() as private:
        spec_file, result_file = Path(private, "spec.json"), Path(private, "result.json")
        spec_file.write_bytes(spec)
        result_file.touch()
        arguments = load_command(name, spec_file, result_file)
        command = [sys.executable, "-c", "from podyard.cli import main; main()", *arguments]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
            try:
                for line in process.stdout or ():
                    log(line.decode(errors="backslashreplace").rstrip("\n"))
                process.wait()
            finally:
                process.kill()
        return process.returncode, result_file.read_text("utf-8")
