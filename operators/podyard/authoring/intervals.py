"""The interval `[start, end)` of any run."""

from typing import TYPE_CHECKING, NamedTuple

import pendulum

if TYPE_CHECKING:
    from airflow.sdk import Context


class Interval(NamedTuple):
    start: pendulum.DateTime
    end: pendulum.DateTime


def run_interval(context: "Context") -> Interval:
    """The run's own interval, else the last whole day before it, in the DAG's time zone."""
    run, zone = context["dag_run"], context["dag"].timezone
    start, end = run.data_interval_start, run.data_interval_end
    if start and end and start < end:
        return Interval(pendulum.instance(start).in_tz(zone), pendulum.instance(end).in_tz(zone))
    midnight = pendulum.instance(run.logical_date or run.run_after).in_tz(zone).start_of("day")
    return Interval(midnight.subtract(days=1), midnight)
