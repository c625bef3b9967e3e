"""What is too long for a pod's termination message goes through its log: the profile, and what the process used.

It goes in pieces, because a container's runtime splits a line at 16 KiB, and the other stream can get in between.
"""

import json
import re
import resource
from pathlib import Path
from typing import Any

PREFIX = "podyard-report-1 "
PIECE = 3000


def report_lines(profile: dict[str, Any] | None) -> list[str]:
    used = resource.getrusage(resource.RUSAGE_SELF)
    usage = {"cpu_seconds": used.ru_utime + used.ru_stime, "peak_memory_bytes": peak_memory_mib() * 2**20}
    usage |= {"read_bytes": used.ru_inblock * 512, "written_bytes": used.ru_oublock * 512}
    text = json.dumps({"profile": profile, "usage": usage}, separators=(",", ":"))
    return [f"{PREFIX}{text[start : start + PIECE]}" for start in range(0, len(text), PIECE)]


def read_report(lines: list[str]) -> dict[str, Any] | None:
    """None if a piece was lost."""
    try:
        report = json.loads("".join(line.removeprefix(PREFIX) for line in lines))
    except ValueError:
        return None
    return report if isinstance(report, dict) and report.keys() == {"profile", "usage"} else None


def peak_memory_mib() -> int:
    # On Linux, getrusage would count the parent's memory from before the exec.
    if (status := Path("/proc/self/status")).exists() and (peak := re.search(r"VmHWM:\s*(\d+)", status.read_text())):
        return int(peak[1]) // 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 2**20
