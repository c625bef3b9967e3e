"""Computes the data interval of any run. Airflow gives none to asset runs or to manual runs without a date."""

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
    """Returns the run's interval in the DAG's time zone. A DAG with no timed schedule has daily intervals.

    A run that assets started covers the runs that produced them. Any other has its own, or else the last complete one.
    """
    dag, run = context["dag"], context["dag_run"]
    timetable = dag.timetable
    if not isinstance(timetable, IntervalTimetable):
        timetable = IntervalTimetable(getattr(dag.timezone, "key", "UTC"), ["@daily"])
    events = [event for group in context.get("triggering_asset_events", {}).values() for event in group]
    spans = [span for event in events if (span := _interval_of_event(event, timetable))]
    spans = spans or [_interval_of_run(run, timetable)]
    start, end = min(span[0] for span in spans), max(span[1] for span in spans)
    return Interval(pendulum.instance(start).in_tz(dag.timezone), pendulum.instance(end).in_tz(dag.timezone))


def _interval_of_run(run: Any, timetable: IntervalTimetable) -> tuple[datetime, datetime]:
    if run.data_interval_start and run.data_interval_end and run.data_interval_start < run.data_interval_end:
        return run.data_interval_start, run.data_interval_end
    if run.logical_date:
        return timetable.infer_manual_data_interval(run_after=run.logical_date)
    return timetable.last_complete_interval(run.run_after)


def _interval_of_event(event: Any, timetable: IntervalTimetable) -> tuple[datetime, datetime] | None:
    if _EVENT_KEY in event.extra:
        start, end = map(datetime.fromisoformat, event.extra[_EVENT_KEY])
        return start, end
    return _interval_of_run(event.source_dag_run, timetable) if event.source_dag_run else None


def complete_context(context: "Context") -> None:
    """Adds the dates of the run's interval to a task's context.

    Airflow's own `ds` is the day in UTC, not local time.
    """
    start, end = run_interval(context)
    utc = start.in_tz("UTC")
    context["data_interval_start"], context["data_interval_end"] = start, end
    context["ds"], context["ds_nodash"] = start.strftime("%Y-%m-%d"), start.strftime("%Y%m%d")
    context.setdefault("logical_date", utc)
    context.setdefault("ts", utc.isoformat())
    context.setdefault("ts_nodash", utc.strftime("%Y%m%dT%H%M%S"))
    context.setdefault("ts_nodash_with_tz", utc.strftime("%Y%m%dT%H%M%S%z"))
    # An asset run stores no interval, so the event must pass it on to the next DAG in a chain of assets.
    for outlet in context.get("outlets", []):
        if isinstance(outlet, Asset):
            context["outlet_events"][outlet].extra.setdefault(_EVENT_KEY, [start.isoformat(), end.isoformat()])
