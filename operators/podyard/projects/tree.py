"""Reads part of an untrusted `dags/` folder. It limits the size, and follows no link out of the permitted folders."""

import os
import stat
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from podyard.projects.files import File, Files

MAX_ENTRIES = 20_000
_EXCLUDED = {".git", "__pycache__", ".DS_Store", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


@dataclass(frozen=True)
class Problem:
    path: str
    message: str
    line: int = 1
    whole_part: bool = False  # True if the problem kept all of the part's files from being read.

    def __str__(self) -> str:
        return f"{self.path}{f':{self.line}' if self.line > 1 else ''}: {self.message}"


@dataclass
class Part:
    """The files of one team's folder or of all the shared code, and the problems found in them."""

    files: Files = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)


def read(root: Path, names: Iterable[str], may_link_to: Collection[str], max_bytes: int) -> Part:
    """Reads these entries at the top of `root`. A link becomes a copy if its target is within `may_link_to`."""
    part = Part()

    def walk(path: str, real: Path, ancestors: tuple[Path, ...]) -> Iterator[tuple[str, Path, os.stat_result]]:
        status = real.lstat()
        if stat.S_ISLNK(status.st_mode):
            real = Path(os.path.realpath(real))
            inside = real.relative_to(root).parts if real.is_relative_to(root) else ()
            if not inside or inside[0] not in may_link_to or _EXCLUDED.intersection(inside):
                part.problems.append(Problem(path, "a link may lead only into its own team's folder or shared code"))
            elif not os.path.exists(real) or real in ancestors:  # noqa: PTH110 - Path.exists() raises on a long name
                part.problems.append(Problem(path, "this link leads nowhere, or is a loop"))
            else:
                status = real.stat()
        yield path, real, status
        if stat.S_ISDIR(status.st_mode):
            for name in sorted({entry.name for entry in real.iterdir()} - _EXCLUDED):
                yield from walk(f"{path}/{name}", real / name, (*ancestors, real))

    everything = (entry for name in names for entry in walk(name, root / name, ()))
    found = list(islice(everything, MAX_ENTRIES + 1))
    if len(found) > MAX_ENTRIES:
        reason = (
            f"a team's folder, or the shared code, may hold {MAX_ENTRIES} files and folders; the limit is exceeded here"
        )
        return Part(problems=[Problem(found[-1][0], reason, whole_part=True)])
    sizes = {path: status.st_size for path, _, status in found if stat.S_ISREG(status.st_mode)}
    if (total := sum(sizes.values())) > max_bytes:
        reason = (
            f"this is the largest file; all take {total / 2**20:.1f} MiB, and dags.maxSizeMb allows {max_bytes >> 20}"
        )
        return Part(problems=[Problem(max(sizes, key=sizes.__getitem__), reason, whole_part=True)])

    for path, real, status in found:
        if not path.isprintable():
            part.problems.append(Problem(ascii(path)[1:-1], "rename this: its name is not printable UTF-8"))
        elif stat.S_ISREG(status.st_mode):
            part.files[path] = File(real.read_bytes(), bool(status.st_mode & stat.S_IXUSR))
            if part.files[path].data.startswith(_LFS_POINTER):
                part.problems.append(Problem(path, "a Git LFS pointer, not the file: commit the file itself"))
        elif not stat.S_ISDIR(status.st_mode) and not stat.S_ISLNK(status.st_mode):
            part.problems.append(Problem(path, "neither a file nor a folder"))
    return part
