"""Renders monitoring records as HTML. The template escapes all text, and draws its plots as SVG."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import jinja2

from podyard.monitoring.records import Profile, Record

MAX_COLUMNS = 300


class Point(NamedTuple):
    value: float | None
    record: Record
    flagged: bool = False


def overview(tasks: list[dict[str, Any]]) -> str:
    problems_first = sorted(tasks, key=lambda task: (not task["findings"], task["state"] != "failed", -task["ended"]))
    return _templates.get_template("page.html").render(tasks=problems_first, records=None)


def task_page(dag: str, task: str, newest_first: Sequence[Record]) -> str:
    records = newest_first[::-1]
    tables: dict[str, list[tuple[Record, Profile]]] = {}
    for record in records:
        for profile in record.profiles:
            tables.setdefault(profile.table, []).append((record, profile))

    def series(name: str) -> list[Point]:
        return [Point(getattr(record, name), record, record.state in ("failed", "up_for_retry")) for record in records]

    return _templates.get_template("page.html").render(
        dag=dag, task=task, records=newest_first, series=series, tables=[_table(each) for each in tables.values()]
    )


def _table(history: list[tuple[Record, Profile]]) -> dict[str, Any]:
    latest = history[-1][1]
    by_name = [(record, profile.rows, {each.name: each for each in profile.columns}) for record, profile in history]

    def flagged(record: Record, kind: str) -> bool:
        return any(found.kind == kind and found.table == latest.table for found in record.findings)

    def shares(name: str, count: str) -> list[Point]:
        counts = [(record, rows, getattr(columns.get(name), count, None)) for record, rows, columns in by_name]
        return [Point(n / rows if rows and n is not None else None, record) for record, rows, n in counts]

    def medians(name: str) -> list[Point]:
        return [Point(each[name].percentiles.get("p50") if name in each else None, at) for at, _, each in by_name]

    columns = [
        (column, shares(column.name, "nulls"), shares(column.name, "outliers"), medians(column.name))
        for column in latest.columns[:MAX_COLUMNS]
    ]
    rows = [Point(profile.rows, record, flagged(record, "rows")) for record, profile in history]
    return {"latest": latest, "rows": rows, "columns": columns}


def _amount(value: float | None, unit: str = "") -> str:
    if value is None:
        return "–"
    if unit == "%":
        return f"{value:.1%}" if value >= 0.001 or not value else f"{value * 100:.1g}%"
    value = value / 2**20 if unit == "MiB" else value
    return f"{value:,.0f} {unit}".strip() if abs(value) >= 100 else f"{value:.3g} {unit}".strip()


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("podyard.api_server.monitoring", ""),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["amount"] = _amount
_templates.filters["utc"] = lambda seconds: f"{datetime.fromtimestamp(min(seconds, 2**37), UTC):%Y-%m-%d %H:%M:%S}"
