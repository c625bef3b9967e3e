"""Column names keep their script and case, and are compared without regard to case."""

import unicodedata
from collections.abc import Container
from functools import lru_cache


@lru_cache(4096)
def tidy(name: str) -> str:
    """Without padding, line breaks and invisible marks, which nobody could type in a query."""
    return unicodedata.normalize("NFC", " ".join(name.replace("\ufeff", "").replace("\u200b", "").split()))


def fold(name: str) -> str:
    return tidy(name).lower()


def unused(name: str, taken: Container[str]) -> str:
    """The name, or else `name_2`, `name_3` and so on. `taken` holds folded names."""
    candidate, number = name, 1
    while fold(candidate) in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate
