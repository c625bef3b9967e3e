"""The interval `[start, end)` of any run. Airflow gives none to asset runs and to manual runs without a date."""

from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

import pendulum
from airflow.sdk import Asset

from podyard.authoring.timetable import IntervalTimetable

if TYPE_CHECKING:
    from airflow.sdk import Context

_EVENT_KEY = "podyard_interval"


class Interval(NamedTuple):
    start: pendulum.DateTime
    end: pendulum.DateTime


def run_interval(context: "Context") -> Interval:
    """In the DAG's time zone: the run's own interval, else that of the runs whose assets started it, else the last
    whole one of the schedule. A DAG with no timed schedule counts in days."""
    dag, run = context["dag"], context["dag_run"]
    timetable = dag.timetable
    if not isinstance(timetable, IntervalTimetable):
        timetable = IntervalTimetable(getattr(dag.timezone, "key", "UTC"), ["@daily"])
    events = [event for group in context.get("triggering_asset_events", {}).values() for event in group]
    spans = [span for event in events if (span := _announced(event, timetable))] or [_span_of(run, timetable)]
    start, end = min(span[0] for span in spans), max(span[1] for span in spans)
    return Interval(pendulum.instance(start).in_tz(dag.timezone), pendulum.instance(end).in_tz(dag.timezone))


def _span_of(run: Any, timetable: IntervalTimetable) -> tuple[datetime, datetime]:
    if run.data_interval_start and run.data_interval_end and run.data_interval_start < run.data_interval_end:
        return run.data_interval_start, run.data_interval_end
    if run.logical_date:
        return timetable.infer_manual_data_interval(run_after=run.logical_date)
    return timetable.last_whole(run.run_after)


def _announced(event: Any, timetable: IntervalTimetable) -> tuple[datetime, datetime] | None:
    if _EVENT_KEY in event.extra:
        start, end = map(datetime.fromisoformat, event.extra[_EVENT_KEY])
        return start, end
    return _span_of(event.source_dag_run, timetable) if event.source_dag_run else None


def complete_context(context: "Context") -> None:
    """Give a task the dates of its run's interval. Airflow's own `ds` is the UTC day, often the wrong one."""
    start, end = run_interval(context)
    utc = start.in_tz("UTC")
    context["data_interval_start"], context["data_interval_end"] = start, end
    context["ds"], context["ds_nodash"] = start.strftime("%Y-%m-%d"), start.strftime("%Y%m%d")
    context.setdefault("logical_date", utc)
    context.setdefault("ts", utc.isoformat())
    context.setdefault("ts_nodash", utc.strftime("%Y%m%dT%H%M%S"))
    context.setdefault("ts_nodash_with_tz", utc.strftime("%Y%m%dT%H%M%S%z"))
    # An asset run stores no interval, so only the event can hand this one down a chain of assets.
    for outlet in context.get("outlets", []):
        if isinstance(outlet, Asset):
            context["outlet_events"][outlet].extra.setdefault(_EVENT_KEY, [start.isoformat(), end.isoformat()])
