"""Matches glob patterns, by the same rules for disks, buckets and shares."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

_WILDCARD = re.compile(r"[*?\[]")
# Wildcards skip hidden files, Office's lock files, unfinished transfers, and Explorer's and Spark's own files.
_IGNORED = re.compile(r"(\.|~\$).*|.*\.(tmp|part|partial|filepart|crdownload)|thumbs\.db|desktop\.ini|_success", re.I)


@dataclass(frozen=True)
class FolderEntry:
    path: str
    is_folder: bool
    version: str = ""
    """Changes whenever the content does."""
    size: int = 0
    modified: float = 0
    is_link: bool = False
    identity: Hashable = None
    """Equal for two paths of one folder. It reveals a link that the server shows as a folder."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


class FileTree(ABC):
    """Folders and files whose paths use `/`. A subclass lists them, and `find` matches a pattern against them."""

    ignore_case = False

    @abstractmethod
    def children(self, folder: str) -> Sequence[FolderEntry]:
        """Lists a folder. The list is empty if the folder does not exist."""

    @abstractmethod
    def child(self, folder: str, name: str) -> FolderEntry | None:
        """Looks up one name without listing the folder, because a listing may be huge or forbidden."""

    def find(self, root: str, pattern: Sequence[str]) -> list[FolderEntry]:
        """Returns the files under `root` that match the pattern's segments, in order of their paths."""
        found = {entry.path: entry for entry in self._walk(root, pattern, set())}
        if not found and pattern and not has_wildcard("".join(pattern)):
            return self.find(root, [*pattern, "**"])
        return [found[path] for path in sorted(found)]

    def _walk(self, folder: str, pattern: Sequence[str], visited: set[Hashable]) -> Iterator[FolderEntry]:
        segment, *rest = pattern
        if segment != "**":
            exact = None if has_wildcard(segment) else self.child(folder, segment)
            # An accented name may be spelled in two ways, and only a listing shows the other.
            listed = has_wildcard(segment) or (exact is None and not segment.isascii())
            entries = self.children(folder) if listed else [exact] if exact else []
            yield from self._descend(self._matching(entries, segment) if listed else entries, rest, visited)
            return
        entries, rest = self.children(folder), rest or ["*"]
        yield from self._descend(self._matching(entries, rest[0]), rest[1:], visited)
        for entry in sorted(self._matching(entries, "*"), key=lambda entry: entry.path):
            if entry.is_folder and not entry.is_link and (entry.identity or entry.path) not in visited:
                visited.add(entry.identity or entry.path)
                yield from self._walk(entry.path, pattern, visited)

    def _descend(
        self, entries: Sequence[FolderEntry], rest: Sequence[str], visited: set[Hashable]
    ) -> Iterator[FolderEntry]:
        for entry in entries:
            if rest and entry.is_folder:
                yield from self._walk(entry.path, rest, visited)
            elif not rest and not entry.is_folder:
                yield entry

    def _matching(self, entries: Sequence[FolderEntry], segment: str) -> list[FolderEntry]:
        names = match_names([entry.name for entry in entries], segment, ignore_case=self.ignore_case)
        return [entry for entry in entries if entry.name in names]


def match_names(names: Sequence[str], pattern: str, *, ignore_case: bool) -> set[str]:
    """Returns the names that match. The pattern is tried as a name, then with literal brackets, then as a glob."""

    def fold(text: str) -> str:
        return unicodedata.normalize("NFC", text.lower() if ignore_case else text)

    pattern = fold(pattern)
    folded = {name: fold(name) for name in names}
    if "*" not in pattern and (exact := {name for name in folded if folded[name] == pattern}):
        return exact
    wanted = [name for name in folded if _IGNORED.fullmatch(pattern) or not _IGNORED.fullmatch(name)]
    for glob in dict.fromkeys((pattern.replace("[", "[[]"), pattern)):
        if matches := {name for name in wanted if fnmatchcase(folded[name], glob)}:
            return matches
    return set()


def has_wildcard(text: str) -> bool:
    return _WILDCARD.search(text) is not None


def split_pattern(path: str) -> tuple[str, list[str]]:
    """Returns the folder above the first wildcard (or above the last name), and the segments below that folder."""
    segments = path.split("/")
    first = next((index for index, segment in enumerate(segments) if has_wildcard(segment)), len(segments) - 1)
    return "/".join(segments[:first]), segments[first:]
