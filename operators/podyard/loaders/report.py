"""A load's last lines: its profile and usage, which are too long for a termination message, and that message itself,
which the kubelet passes on up to a second later.

It goes in pieces, because a container's runtime splits a line at 16 KiB, and the other stream can get in between.
"""

import json
import re
import resource
from pathlib import Path
from typing import Any

PREFIX = "podyard-report-1 "
PIECE = 3000


def report_lines(message: bytes, profile: dict[str, Any] | None) -> list[str]:
    used = resource.getrusage(resource.RUSAGE_SELF)
    usage = {"cpu_seconds": used.ru_utime + used.ru_stime, "peak_memory_bytes": peak_memory_mib() * 2**20}
    usage |= {"read_bytes": used.ru_inblock * 512, "written_bytes": used.ru_oublock * 512}
    text = json.dumps({"message": message.decode(), "profile": profile, "usage": usage}, separators=(",", ":"))
    return [f"{PREFIX}{text[start : start + PIECE]}" for start in range(0, len(text), PIECE)]


def defused(text: str) -> str:
    """For the log, where a file's name must not pass for the report."""
    return text.replace(PREFIX, f"{PREFIX.rstrip()}_")


def printable(text: str) -> str:
    """Escape what a terminal would act on or hide, such as an escape sequence or a mark that reverses the text."""
    return "".join(letter if letter.isprintable() else letter.encode("unicode_escape").decode() for letter in text)


def read_report(lines: list[str]) -> dict[str, Any] | None:
    """None if a piece was lost."""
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
