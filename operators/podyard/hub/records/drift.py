"""How a profile departs from the earlier ones of its task and table."""

import math
from collections.abc import Iterator, Sequence
from statistics import median

from podyard.monitoring.records import Finding, Profile

COLLAPSE = 0.5
NULL_JUMP = 0.05
MAX_NAMED = 10
MAX_TEXT = 2000


def compare(now: Profile, earlier: Sequence[Profile]) -> list[Finding]:
    """`earlier` is newest first."""
    found = {"schema": _schema(now, earlier), "rows": _rows(now, earlier), "nulls": _nulls(now, earlier)}
    return [
        Finding.model_validate({"kind": kind, "table": now.table, "text": _joined(texts)})
        for kind, changes in found.items()
        if (texts := list(changes))
    ]


def _schema(now: Profile, earlier: Sequence[Profile]) -> Iterator[str]:
    # An empty input may have no columns at all, which is the collapse and no second finding.
    if now.columns and (last := next((profile for profile in earlier if profile.columns), None)):
        old, new = ({column.name: column.type for column in profile.columns} for profile in (last, now))
        yield from (f"column {name} is gone" for name in old if name not in new)
        yield from (f"column {name} is new" for name in new if name not in old)
        for name in old:
            if new.get(name, old[name]) != old[name]:
                yield f"column {name} was {old[name]} and is {new[name]}"


def _rows(now: Profile, earlier: Sequence[Profile]) -> Iterator[str]:
    counts = [profile.rows for profile in earlier if not profile.partial]
    if counts and not now.partial and now.rows < COLLAPSE * (usual := median(counts)):
        yield f"{now.rows:,} rows, where {usual:,.0f} are usual"


def _nulls(now: Profile, earlier: Sequence[Profile]) -> Iterator[str]:
    shares = [{column.name: column.nulls / each.rows for column in each.columns} for each in earlier if each.rows]
    for column in now.columns if now.rows else ():
        if before := [share[column.name] for share in shares if column.name in share]:
            share, usual = column.nulls / now.rows, median(before)
            # Among few rows, a null or two more is chance: three standard errors allow for that.
            chance = 3 * math.sqrt(max(usual * (1 - usual), 1 / now.rows) / now.rows)
            if share - usual >= max(NULL_JUMP, min(chance, 0.5)):
                yield f"column {column.name} is {share:.1%} null, where {usual:.1%} is usual"


def _joined(texts: list[str]) -> str:
    more = [f"and {len(texts) - MAX_NAMED} more"] if len(texts) > MAX_NAMED else []
    return "; ".join([*texts[:MAX_NAMED], *more])[:MAX_TEXT]
