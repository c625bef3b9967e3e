"""Profiles rows and runs the declared checks on them, in a single pass."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from podyard.loaders.errors import CheckError
from podyard.loaders.quality.profile import Profiler
from podyard.loaders.quality.spec import Checks


class QualityInspector:
    def __init__(self, schema: pa.Schema, checks: Checks | None, *, profiles: bool) -> None:
        self.profiler, self._profiles, self._checker = Profiler(schema), profiles, None
        if checks:
            from podyard.loaders.quality.checks import Checker

            self._checker = Checker(checks, schema)

    def add(self, table: pa.Table) -> None:
        self.profiler.count(table)
        if self._profiles:
            self.profiler.sample(table)
        if self._checker:
            self._checker.add(table)

    def inspect(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        for table in tables:
            self.add(table)
            yield table

    def finish(self, subject: str) -> dict[str, Any] | None:
        """Returns the profile, or raises a `CheckError` that names every failed check."""
        profile = self.profiler.profile() if self._profiles else None
        if self._checker and (failures := list(self._checker.failures(self.profiler.rows, self.profiler.nulls))):
            raise CheckError(f"{subject} failed {len(failures)} check(s). {'. '.join(failures)}", profile)
        return profile

    def close(self) -> None:
        if self._checker:
            self._checker.close()
