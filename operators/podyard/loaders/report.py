"""Writes and reads the report: the last lines of a load pod's log, with the result, profile and resource usage.

The pod's termination message is too small for all of this, and the kubelet publishes it up to a second later. The
report is split into short lines, because the container runtime splits a line at 16 KiB and may mix in other output.
"""

import json
import re
import resource
from pathlib import Path
from typing import Any

PREFIX = "podyard-report-1 "
_CHUNK_LENGTH = 3000


def report_lines(message: bytes, profile: dict[str, Any] | None) -> list[str]:
    used = resource.getrusage(resource.RUSAGE_SELF)
    usage = {"cpu_seconds": used.ru_utime + used.ru_stime, "peak_memory_bytes": peak_memory_mib() * 2**20}
    usage |= {"read_bytes": used.ru_inblock * 512, "written_bytes": used.ru_oublock * 512}
    text = json.dumps({"message": message.decode(), "profile": profile, "usage": usage}, separators=(",", ":"))
    return [f"{PREFIX}{text[start : start + _CHUNK_LENGTH]}" for start in range(0, len(text), _CHUNK_LENGTH)]


def escape_report_prefix(text: str) -> str:
    """Alters the prefix in a log line, so that text such as a file name cannot be mistaken for the report."""
    return text.replace(PREFIX, f"{PREFIX.rstrip()}_")


def printable(text: str) -> str:
    """Escapes what a terminal would act on or hide, such as an escape sequence or a right-to-left mark."""
    return "".join(letter if letter.isprintable() else letter.encode("unicode_escape").decode() for letter in text)


def read_report(lines: list[str]) -> dict[str, Any] | None:
    """Parses the report's lines. Returns None if one of them was lost."""
    try:
        report = json.loads("".join(line.removeprefix(PREFIX) for line in lines))
    except ValueError:
        return None
    return report if isinstance(report, dict) and report.keys() == {"message", "profile", "usage"} else None


def peak_memory_mib() -> int:
    # On Linux, getrusage would count the parent's memory from before the exec.
    if (status := Path("/proc/self/status")).exists() and (peak := re.search(r"VmHWM:\s*(\d+)", status.read_text())):
        return int(peak[1]) // 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 2**20
