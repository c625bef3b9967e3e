from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pendulum
import pytest
from airflow.timetables.base import DataInterval, TimeRestriction
from hypothesis import given, settings
from hypothesis import strategies as st

from podyard.authoring.timetable import IntervalTimetable

OSLO = "Europe/Oslo"


def at(text, zone=OSLO):
    return pendulum.parse(text, tz=zone)


def intervals(timetable, first, count):
    # As the scheduler has it: read back from the database.
    timetable, last, found = IntervalTimetable.deserialize(timetable.serialize()), None, []
    for _ in range(count):
        restriction = TimeRestriction(first, None, catchup=True)
        info = timetable.next_dagrun_info(last_automated_data_interval=last, restriction=restriction)
        assert info.run_after == info.data_interval.end
        found.append(last := info.data_interval)
    assert all(one.end == other.start for one, other in pairwise(found))
    return found


def ends(timetable, first, count):
    return [each.end.in_tz(timetable.zone.key).format("DD HH:mm Z") for each in intervals(timetable, first, count)]


@pytest.mark.parametrize("schedule", [{"crons": ["@daily"]}, {"every": timedelta(days=1)}])
@pytest.mark.parametrize(("first", "hours"), [("2026-03-28", [24, 23, 24]), ("2026-10-24", [24, 25, 24])])
def test_a_day_runs_from_midnight_to_midnight_when_the_clocks_change(schedule, first, hours):
    days = intervals(IntervalTimetable(OSLO, **schedule), at(first), 3)
    assert [(day.end - day.start).in_hours() for day in days] == hours
    assert {day.start.in_tz(OSLO).hour for day in days} == {0}


def test_a_time_that_the_clocks_skip_fires_an_hour_later_and_one_that_they_repeat_fires_once():
    timetable = IntervalTimetable(OSLO, ["30 2 * * *"])
    assert ends(timetable, at("2026-03-28"), 2) == ["29 03:30 +02:00", "30 02:30 +02:00"]
    assert ends(timetable, at("2026-10-24"), 2) == ["25 02:30 +02:00", "26 02:30 +01:00"]


@pytest.mark.parametrize("schedule", [{"crons": ["@hourly"]}, {"every": timedelta(hours=1)}])
@pytest.mark.parametrize("first", ["2026-03-29", "2026-10-25"])
def test_every_hourly_interval_is_an_hour_long(schedule, first):
    hours = intervals(IntervalTimetable(OSLO, **schedule), at(first), 6)
    assert {(each.end - each.start).in_minutes() for each in hours} == {60}


def test_several_crons_give_one_sequence_of_intervals():
    timetable = IntervalTimetable(OSLO, ["0 6 * * *", "30 18 * * 1-5", "0 6 * * 5"])
    assert [end[:8] for end in ends(timetable, at("2026-01-02"), 4)] == ["02 18:30", "03 06:00", "04 06:00", "05 06:00"]


def test_a_span_counts_from_the_start_date():
    timetable = IntervalTimetable(OSLO, every=timedelta(days=7), anchor=at("2026-01-05T08:00"))
    assert ends(timetable, at("2026-03-20"), 1) == ["30 08:00 +02:00"]


def test_without_catchup_the_first_run_is_the_last_whole_interval():
    before = pendulum.today(OSLO)
    restriction = TimeRestriction(at("2022-01-01"), None, catchup=False)
    info = IntervalTimetable(OSLO, ["@daily"]).next_dagrun_info(
        last_automated_data_interval=None, restriction=restriction
    )
    assert info.data_interval.end in (before, pendulum.today(OSLO))
    assert info.data_interval.start == info.data_interval.end.in_tz(OSLO).subtract(days=1)


def test_a_changed_schedule_goes_on_where_the_old_one_stopped_and_ends_at_the_end_date():
    timetable, last = IntervalTimetable(OSLO, ["@daily"]), DataInterval(at("2026-01-05T08:00"), at("2026-01-05T09:00"))
    bounds = [TimeRestriction(at("2026-01-01"), at(end), catchup=True) for end in ("2026-01-06", "2026-01-05")]
    going, ended = (timetable.next_dagrun_info(last_automated_data_interval=last, restriction=each) for each in bounds)
    assert (going.data_interval, ended) == ((last.end, at("2026-01-06")), None)


def test_a_manual_run_dated_on_a_tick_covers_what_the_timed_run_would_and_any_other_the_last_whole_interval():
    infer = IntervalTimetable(OSLO, ["@daily"]).infer_manual_data_interval
    assert infer(run_after=at("2026-03-29")) == (at("2026-03-29"), at("2026-03-30"))
    assert infer(run_after=at("2026-03-29T00:00:00.5")) == (at("2026-03-28"), at("2026-03-29"))


@pytest.mark.parametrize("schedule", [{"crons": ["daily"]}, {"crons": ["0 0 30 2 *"]}, {"crons": [""]}, {}])
def test_a_schedule_that_never_fires_is_refused(schedule):
    with pytest.raises(ValueError, match="schedule"):
        IntervalTimetable(OSLO, **schedule).validate()


CHANGES = [
    (OSLO, "2026-03-29"),
    (OSLO, "2026-10-25"),
    ("America/Santiago", "2026-09-06"),  # Midnight itself is skipped.
    ("America/Santiago", "2026-04-05"),
    ("Australia/Lord_Howe", "2026-10-04"),  # By half an hour.
    ("Australia/Lord_Howe", "2026-04-05"),
]


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(CHANGES),
    st.sets(st.sampled_from([0, 10, 20, 30, 45]), min_size=1, max_size=2),
    st.sets(st.sampled_from([0, 1, 2, 3, 23]), min_size=1),
    st.integers(-3 * 3600, 5 * 3600),
)
def test_the_interval_before_any_moment_is_the_one_that_listing_every_tick_gives(change, minutes, hours, seconds):
    zone, day = ZoneInfo(change[0]), datetime.fromisoformat(change[1])
    walls = [day + timedelta(days=d, hours=h, minutes=m) for d in range(-3, 3) for h in hours for m in minutes]
    ticks = sorted({wall.replace(tzinfo=zone).astimezone(UTC) for wall in walls})
    moment = day.replace(tzinfo=zone).astimezone(UTC) + timedelta(seconds=seconds)
    timetable = IntervalTimetable(zone.key, [f"{','.join(map(str, minutes))} {','.join(map(str, hours))} * * *"])
    assert list(timetable.last_complete_interval(moment)) == [tick for tick in ticks if tick <= moment][-2:]
    assert [each.start for each in intervals(timetable, moment, 2)] == [tick for tick in ticks if tick >= moment][:2]
