import logging
from datetime import UTC, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from podyard.operators.container_log import GAP_NOTICE, LogPosition
from podyard.operators.log_forwarder import LogForwarder

START = datetime(2026, 1, 1, 23, 59, 58, tzinfo=UTC)


def stamped(milliseconds, text):
    return f"{START + timedelta(milliseconds=milliseconds):%Y-%m-%dT%H:%M:%S.%f}000Z {text}".encode()


def since(lines, query):
    start = query.get("sinceTime", "").removesuffix("Z").encode()
    return [line for line in lines if line >= start]


@settings(derandomize=True, deadline=None)
@given(
    steps=st.lists(st.tuples(st.sampled_from([0, 0, 1, 400, 999, 5000]), st.integers(0, 50), st.sampled_from("ab"))),
    reads=st.lists(st.integers(0, 30)),
    batch=st.integers(1, 7),
)
def test_a_log_that_is_resumed_anywhere_gives_each_line_once(steps, reads, batch):
    now, log = 0, []
    for pause, lateness, text in steps:
        now += pause
        log.append(stamped(now - lateness, text))
    cursor, seen = LogPosition(), []
    for count in [*reads, len(log)]:
        reply = since(log, cursor.rewind())[:count]
        for start in range(0, len(reply), batch):
            seen += cursor.advance(reply[start : start + batch])
    assert seen == [line.decode() for line in log]


def test_a_resumed_log_that_does_not_join_up_says_so():
    cursor = LogPosition()
    cursor.advance([stamped(0, "before")])
    cursor.rewind()
    assert [line.partition(" ")[2] for line in cursor.advance([stamped(9000, "after")])] == [GAP_NOTICE, "after"]


def test_a_node_in_another_time_zone_is_resumed_in_utc():
    cursor = LogPosition()
    cursor.advance([b"2026-01-01T03:00:05.000000001+03:00 hello"])
    assert cursor.rewind() == {"sinceTime": "2026-01-01T00:00:04Z"}


def test_the_kubelets_own_complaints_are_no_lines_and_bad_bytes_stay_visible():
    lines = LogPosition().advance([b"failed to create fsnotify watcher", stamped(0, "") + b"\xff", stamped(0, "")])
    assert [line.partition(" ")[2] for line in lines] == ["\\xff", ""]


def relayed(lines):
    records = []
    forwarder = LogForwarder(lambda level, text: records.append((level, text)), lambda name, line: f"[{name}] {line}")
    forwarder.add("base", lines)
    forwarder.flush()
    return records


def test_a_few_lines_get_a_record_each_at_their_level_and_never_below_info():
    assert relayed(["DEBUG a", "Errors: 0", "[warn] b", "ERROR: c", "::group::d"]) == [
        (logging.INFO, "[base] DEBUG a"),
        (logging.INFO, "[base] Errors: 0"),
        (logging.WARNING, "[base] [warn] b"),
        (logging.ERROR, "[base] ERROR: c"),
        (logging.INFO, "::group::d"),
    ]


def test_a_burst_shares_records_and_keeps_its_order():
    lines = [*map(str, range(1000)), "ERROR: late"]
    records = relayed(lines)
    assert len(records) == 3
    assert "\n".join(text for _, text in records).split("\n") == [f"[base] {line}" for line in lines]
