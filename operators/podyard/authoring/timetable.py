"""Schedules whose runs cover `[start, end)` and begin at `end`, with no gap or overlap when the clocks change.

Airflow's own timetables have no data interval for several crons, and count a `timedelta` of days in 24 hours of UTC.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import Any, Self
from zoneinfo import ZoneInfo

import pendulum
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction, Timetable
from croniter import CroniterError, croniter

DAY = timedelta(days=1)
_EPSILON = timedelta(microseconds=1)
_PRESETS = {"@quarterly": "0 0 1 */3 *"}


class IntervalTimetable(Timetable):
    """Intervals run between ticks: the times at which `crons` fire, or steps of `every` counted from `anchor`."""

    def __init__(
        self, zone: str, crons: Sequence[str] = (), every: timedelta | None = None, anchor: datetime | None = None
    ) -> None:
        self.zone, self.crons, self.every = ZoneInfo(zone), list(crons), every
        self.anchor = (anchor or datetime(2022, 1, 1, tzinfo=self.zone)).timestamp()
        self.description = f"{self.summary} in {zone}; a run starts when its interval ends"

    @property
    def summary(self) -> str:
        return " | ".join(self.crons) or str(self.every)

    def serialize(self) -> dict[str, Any]:
        every = self.every and self.every.total_seconds()
        return {"zone": self.zone.key, "crons": self.crons, "every": every, "anchor": self.anchor}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Self:
        every = timedelta(seconds=data["every"]) if data["every"] else None
        return cls(data["zone"], data["crons"], every, datetime.fromtimestamp(data["anchor"], UTC))

    def validate(self) -> None:
        if not self.crons and not (self.every and self.every >= timedelta(seconds=1)):
            raise ValueError(f"a schedule needs a cron or a span of a second or more, not {self.every}")
        for cron in self.crons:
            try:
                next(self._cron_ticks(cron, datetime(2022, 1, 1), 1))
            except CroniterError as error:
                raise ValueError(f"the schedule {cron!r} is an invalid cron or never fires: {error}") from None

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        starts = [last_automated_data_interval.end] if last_automated_data_interval else []
        if restriction.earliest:
            starts.append(self._boundary(_utc(restriction.earliest) - _EPSILON, 1))
        if not restriction.catchup:
            starts.append(self.last_complete_interval(datetime.now(UTC)).start)
        start = max(starts, key=_utc, default=None)
        if start is None or (restriction.latest and start > restriction.latest):
            return None
        return DagRunInfo.interval(start, self._boundary(start, 1))

    def infer_manual_data_interval(self, *, run_after: datetime) -> DataInterval:
        # Airflow passes the logical date. A run dated on a tick takes the place of the timed run with that date,
        # so it must cover the same interval.
        last = self.last_complete_interval(run_after)
        return DataInterval(last.end, self._boundary(last.end, 1)) if last.end == _utc(run_after) else last

    def last_complete_interval(self, when: datetime) -> DataInterval:
        end = self._boundary(_utc(when) + _EPSILON, -1)
        return DataInterval(self._boundary(end, -1), end)

    def _boundary(self, when: datetime, sign: int) -> pendulum.DateTime:
        """Returns the nearest tick after `when` if `sign` is 1, or before it if `sign` is -1."""
        when = _utc(when)
        if self.every and self.every % DAY:
            anchor = datetime.fromtimestamp(self.anchor, UTC)
            return pendulum.instance(next(_grid(anchor, self.every, when, sign)))
        nearest = min if sign == 1 else max
        return pendulum.instance(nearest(self._by_wall_clock(cron, when, sign) for cron in self.crons or [""]))

    def _by_wall_clock(self, cron: str, when: datetime, sign: int) -> datetime:
        # Near a clock change, wall times are not in the order of real time, so the search starts that much earlier.
        start = self._wall_time(when) - sign * self._clock_change_near(when)
        if self.every:
            ticks = _grid(self._wall_time(datetime.fromtimestamp(self.anchor, UTC)), self.every, start, sign)
        else:
            ticks = self._cron_ticks(cron, start, sign)
        # A skipped wall time is delayed by the length of the jump. A repeated one fires twice only if hourly.
        hourly = bool(cron) and croniter.expand(_PRESETS.get(cron, cron))[0][1] == ["*"]
        found: list[datetime] = []
        for tick in ticks:
            first, second = (tick.replace(tzinfo=self.zone, fold=fold).astimezone(UTC) for fold in (0, 1))
            instants = [first, second] if hourly and second > first else [first]
            found += [each for each in instants if sign * (each - when) > timedelta()]
            if found and sign * (tick - self._wall_time(found[0])) >= self._clock_change_near(found[0]):
                break
        return min(found, key=lambda each: abs(each - when))

    def _cron_ticks(self, cron: str, start: datetime, sign: int) -> Iterator[datetime]:
        # croniter counts in whole seconds, so it starts one second behind `start`.
        ticks = croniter(_PRESETS.get(cron, cron), start.replace(microsecond=0) - timedelta(seconds=sign))
        while True:
            yield ticks.get_next(datetime) if sign == 1 else ticks.get_prev(datetime)

    def _wall_time(self, when: datetime) -> datetime:
        return when.astimezone(self.zone).replace(tzinfo=None)

    def _clock_change_near(self, when: datetime) -> timedelta:
        """Returns the size of a clock change within a day of `when`, or zero."""
        return abs(self._wall_time(when + DAY) - self._wall_time(when - DAY) - 2 * DAY)


def _grid(anchor: datetime, step: timedelta, start: datetime, sign: int) -> Iterator[datetime]:
    """Yields the points `anchor + n * step` strictly after `start` if `sign` is 1, or before it if `sign` is -1."""
    return (anchor + sign * n * step for n in count(sign * (start - anchor) // step + 1))


def _utc(when: datetime) -> datetime:
    # Arithmetic and comparisons on zoned values use the wall clock, so they are done in UTC.
    return datetime.fromtimestamp(when.timestamp(), UTC)
