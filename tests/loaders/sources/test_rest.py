import json
import re
import threading
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podyard.loaders.errors import NoInputError, TerminalError
from tests.loaders.sources.fetching import contents
from tools.servers.rest import Reply, answering

ALL = list(range(1, 24))
PAGE = {"kind": "page"}


def rows(start, size=5, total=23):
    return [{"id": number} for number in range(1, total + 1)][max(start, 0) : start + size]


def numbered(request, **options):
    return rows((int(request.query["page"]) - 1) * 5, **options)


def load(answer, paging=None, **fields):
    """The ids that a load gets, in order."""
    with answering(answer) as server:
        pages = contents(kind="rest", url=f"{server.url}/api", paging=paging, **fields)
    return [int(number) for page in pages for number in re.findall(rb'(?:"id": |<id>|\n)(\d+)', page)]


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(
    kind=st.sampled_from(["page", "offset", "cursor", "next_url", "link"]),
    total=st.integers(1, 30),
    cap=st.integers(1, 12),
    states_total=st.booleans(),
    ends_empty=st.booleans(),
    concurrency=st.sampled_from([1, 3, 8]),
)
def test_every_paginator_gives_each_row_once_and_in_order(kind, total, cap, states_total, ends_empty, concurrency):
    def answer(request):
        size = min(int(request.query.get("per_page", request.query.get("limit", 10))), cap)
        start = int(request.query.get("offset", request.query.get("cursor", 0)))
        start += (int(request.query.get("page", 1)) - 1) * size
        data = rows(start, size, total)
        body = {"data": data, "served": time.time()} | ({"total": total} if states_total else {})
        more = data and (ends_empty or start + size < total)
        body["meta"] = {"next_cursor": str(start + size) if more else None}
        body["next"] = f"/api?offset={start + size}" if more else None
        return Reply(body, headers={"Link": (more and f'</api>; rel="first", <{body["next"]}>; rel="next"') or None})

    options = {"page": {"size": 10}, "offset": {"size": 10}, "cursor": {"path": "meta.next_cursor"}}.get(kind, {})
    assert load(answer, {"kind": kind, **options}, concurrency=concurrency) == list(range(1, total + 1))


@pytest.mark.parametrize("total", [20, 23])
@pytest.mark.parametrize(
    "end",
    [None, [], {}, {"data": None}, {"data": [], "served": 1}, b"", Reply(status=204), Reply(status=404)],
    ids=str,
)
def test_the_page_after_the_last_may_be_anything_empty(end, total):
    def answer(request):
        return {"data": data} if (data := numbered(request, total=total)) else end

    assert load(answer, PAGE) == ALL[:total]


@pytest.mark.parametrize("total", [21, 23])
def test_pages_may_be_csv_or_xml(total):
    def csv(request):
        return "id\n" + "".join(f"{row['id']}\n" for row in numbered(request, total=total))

    def xml(request):
        start = int(request.query.get("cursor", 0))
        items = "".join(f"<item><id>{row['id']}</id><name>x</name></item>" for row in rows(start, total=total))
        return f"<reply><items>{items}</items><next>{start + 5 if start + 5 < total else ''}</next></reply>"

    assert load(csv, PAGE) == ALL[:total]
    assert load(xml, {"kind": "cursor", "path": "next"}) == ALL[:total]
    assert load(xml, {"kind": "cursor", "path": "reply.next"}) == ALL[:total]


def test_a_page_reaches_the_reader_byte_for_byte():
    body = b'[{"amount": 12345678901234567890.10, "rate": 1E-30}]'
    with answering(lambda request: body if request.query["page"] == "1" else b"[]") as server:
        assert contents(kind="rest", url=server.url, paging=PAGE) == [body]


def test_a_post_carries_its_position_in_the_body():
    def answer(request):
        assert (request.json["query"], request.headers["Content-Type"]) == ("ø", "application/json")
        start = request.json["variables"].get("after", 0)
        return {"data": {"nodes": rows(start), "pageInfo": {"endCursor": start + 5, "hasNextPage": start < 20}}}

    paging = {"kind": "cursor", "path": "data.pageInfo.endCursor", "param": "variables.after"}
    assert load(answer, paging, method="POST", body={"query": "ø", "variables": {}}) == ALL
    assert load(numbered, PAGE | {"location": "query"}, method="POST", body={"query": "ø"}) == ALL


@pytest.mark.parametrize(
    ("path", "envelope"),
    [
        ("@odata.nextLink", lambda url: {"@odata.nextLink": url}),
        ("_links.next", lambda url: {"_links": {"next": {"href": url}}}),
        ("links.next", lambda url: {"links": [{"rel": "self", "href": "/"}, {"rel": "next", "href": url}]}),
    ],
)
def test_a_next_link_is_found_in_the_usual_shapes(path, envelope):
    def answer(request):
        start = int(request.query.get("from", 0))
        return {"data": rows(start)} | (envelope(f"?from={start + 5}") if start < 20 else {})

    assert load(answer, {"kind": "next_url", "path": path}, read={"records": "data"}) == ALL


def test_a_cursor_may_be_the_last_rows_id_or_a_header():
    def answer(request):
        data = rows(int(request.query.get("cursor", 0)))
        return Reply({"data": data}, headers={"X-After": (data and str(data[-1]["id"])) or None})

    assert load(answer, {"kind": "cursor", "path": "data.-1.id"}) == ALL
    assert load(answer, {"kind": "cursor", "path": "header:X-After"}) == ALL


@pytest.mark.parametrize("kind", ["rest", "http"])
@pytest.mark.parametrize(
    "reply",
    [
        {"data": rows(0), "next": "/api?page=2"},
        {"data": rows(0), "meta": {"nextPageToken": "abc"}},
        {"result": {"data": rows(0), "has_more": True}},
        {"value": rows(0), "@odata.nextLink": "/api?skip=5"},
        {"entry": rows(0), "link": [{"relation": "next", "url": "/2"}]},
        {"data": rows(0), "total": 23},
        {"data": rows(0), "pagination": {"total_pages": 5}},
        {"warnings": [], "data": [{"text": "x" * 1000, "tags": [1]}] * 5000, "next": "/2", "links": []},
        f"<r>{'<row><text>x</text></row>'.replace('x<', 'x' * 1000 + '<') * 5000}<next>2</next></r>",
        "<r><row><id>1</id></row><row><id>2</id></row><nextPage>2</nextPage></r>",
        Reply("id\n1\n", headers={"Link": '</api?a=1;b>; rel="next last"'}),
        Reply(rows(0), headers={"X-Total-Count": "23"}),
        Reply(rows(0), headers={"X-Pagination-Next-Cursor": "abc"}),
        Reply(rows(0), headers={"X-Has-More": "true"}),
        {"values": rows(0), "isLast": False},
        {"content": rows(0), "last": False},
        {"incidents": rows(0), "more": True},
        {"records": rows(0), "done": False},
        {"data": rows(0), "info": {"more_records": True}},
        {"Contents": rows(0), "IsTruncated": True},
        {"features": rows(0), "exceededTransferLimit": True},
        {"records": rows(0), "offset": "itrAbc/recXyz"},
        {"records": rows(0), "offset": 5},
        {"records": rows(0), "offset": 0, "limit": 5},
        {"Items": rows(0), "LastEvaluatedKey": {"id": 5}},
        {"items": rows(0), "metadata": {"continue": "abc"}},
        {"items": rows(0), "_scroll_id": "abc"},
        {"items": rows(0), "NextContinuationToken": "abc"},
        {"items": rows(0), "pagingInfo": {"pageToken": "abc"}},
        {"hits": {"total": {"value": 23, "relation": "eq"}, "hits": rows(0)}},
        {"hits": rows(0), "nbPages": 5},
        "<r><IsTruncated>true</IsTruncated><row><id>1</id></row><row><id>2</id></row></r>",
        "<r><row><id>1</id></row><row><id>2</id></row><resumptionToken>abc</resumptionToken></r>",
        {"data": [{"text": "x" * 1000}] * 5000, "done": False},
    ],
    ids=lambda reply: "",
)
def test_a_first_page_is_never_taken_for_the_whole(kind, reply):
    with answering(lambda _: reply) as server:
        with pytest.raises(TerminalError, match=r"paging\.kind=single"):
            contents(kind=kind, url=server.url)
        if "entry" not in str(reply)[:20]:
            assert contents(kind="rest", url=server.url, paging={"kind": "single"})


@pytest.mark.parametrize(
    "reply",
    [
        {"data": rows(0), "next": None, "total": 5, "has_more": False, "total_pages": 1},
        {"data": rows(0), "cursor": "abc", "has_more": False},
        [row | {"next": "/a", "total": 100} for row in rows(0)],
        {"data": [row | {"done": False, "more": True, "offset": "x", "success": False} for row in rows(0)]},
        {"values": rows(0), "isLast": True, "offset": "abc"},
        {"records": rows(0), "done": True, "cursor": "abc"},
        {"incidents": rows(0), "more": False, "offset": 0, "limit": 5},
        {"Contents": rows(0), "IsTruncated": False},
        {"records": rows(0), "offset": 0, "limit": 100},
        {"records": rows(0), "offset": None},
        {"records": rows(0), "offset": 5, "total": 5},
        {"hours": rows(0), "offset": "+02:00"},
        {"items": rows(0), "nextSyncToken": "abc", "next_update": "2026-01-01"},
        {"items": rows(0), "success": True, "error": None, "status": "ok", "code": 200},
    ],
)
def test_a_complete_response_needs_no_paging(reply):
    assert load(lambda _: reply) == ALL[:5]


@pytest.mark.parametrize("paging", [None, PAGE, {"kind": "link"}])
def test_a_response_without_rows_is_no_input(paging):
    with pytest.raises(NoInputError):
        load(lambda _: {"data": []}, paging)


@pytest.mark.parametrize("paging", [{"kind": "cursor", "path": "typo"}, {"kind": "link"}])
def test_paging_that_looks_in_the_wrong_place_is_an_error(paging):
    with pytest.raises(TerminalError, match="`next_cursor`"):
        load(lambda _: {"data": rows(0), "next_cursor": "5"}, paging)


@pytest.mark.parametrize("kind", ["page", "offset"])
@pytest.mark.parametrize("shape", ["json", "xml"])
def test_a_server_that_ignores_the_parameter_is_noticed(kind, shape):
    def answer(_):
        if shape == "json":
            return {"data": rows(0), "count": 5, "served": time.time()}
        return f"<r><at>{time.time()}</at><rows>{'<row><id>1</id></row>' * 2}<row><id>2</id></row></rows></r>"

    with pytest.raises(TerminalError, match="page 2 repeats the rows of page 1"):
        load(answer, {"kind": kind})


def test_a_server_that_repeats_its_short_last_page_is_at_its_end():
    assert load(lambda request: rows(min(max(int(request.query["page"]), 1) - 1, 4) * 5), PAGE) == ALL


def test_pages_that_count_from_zero_lose_nothing():
    def answer(request):
        return rows(int(request.query["page"]) * 5)

    with pytest.raises(TerminalError, match=r"paging\.start=0"):
        load(answer, PAGE)
    assert load(answer, PAGE | {"start": 0}) == ALL


def test_a_cursor_that_repeats_is_an_error_unless_its_page_is_empty():
    def answer(request):
        start = int(request.query.get("cursor", 0))
        return {"data": rows(start), "next": min(start + 5, last)}

    last = 25
    assert load(answer, {"kind": "cursor", "path": "next"}) == ALL
    last = 10
    with pytest.raises(TerminalError, match="page 3 repeats an earlier cursor"):
        load(answer, {"kind": "cursor", "path": "next"})


def test_an_empty_page_in_the_middle_is_not_the_end():
    def answer(request):
        start = int(request.query.get("cursor") or (int(request.query.get("page", 1)) - 1) * 5)
        return {"data": [] if start == 5 else rows(start), "next": start + 5, "has_more": 0 <= start < 20}

    assert load(answer, {"kind": "cursor", "path": "next"}) == load(answer, PAGE) == ALL[:5] + ALL[10:]


@pytest.mark.parametrize("gap", [[], Reply(status=404)])
def test_a_gap_in_numbered_pages_is_not_taken_for_the_end(gap):
    with pytest.raises(TerminalError, match="page 4 has rows that would be missed"):
        load(lambda request: gap if request.query["page"] == "3" else numbered(request), PAGE)


def test_a_load_may_start_at_a_later_page():
    assert load(lambda request: {"data": numbered(request), "total": 23}, PAGE | {"start": 3}) == ALL[10:]


def test_a_server_that_always_names_a_next_page_needs_stop_on_empty():
    def answer(request):
        start = int(request.query.get("cursor", 0))
        return {"data": rows(start), "next": start + 5}

    with pytest.raises(TerminalError, match="stop_on_empty"):
        load(answer, {"kind": "cursor", "path": "next"})
    assert load(answer, {"kind": "cursor", "path": "next", "stop_on_empty": True}) == ALL


def test_fewer_rows_than_the_server_states_is_an_error():
    def answer(request):
        return {"data": numbered(request), "total": 900, "found": 23}

    with pytest.raises(TerminalError, match="gave 23 rows, but says that it has 900"):
        load(answer, PAGE)
    assert load(answer, PAGE | {"total_path": ""}) == load(answer, PAGE | {"total_path": "found"}) == ALL


def test_a_refusal_is_the_end_only_after_a_short_page():
    def answer(total):
        return lambda request: numbered(request, total=total) or Reply({"message": "too deep"}, 400)

    assert load(answer(23), PAGE) == ALL
    with pytest.raises(TerminalError, match=r"page 5: HTTP 400 .*too deep"):
        load(answer(20), PAGE)


@pytest.mark.parametrize("body", [{"detail": "Nothing here"}, '{"data": [{"id": 1}, {"i'])
def test_a_page_of_another_shape_is_neither_a_row_nor_silently_the_end(body):
    with pytest.raises(TerminalError, match="page 5"):
        load(lambda request: {"data": data} if (data := numbered(request, total=20)) else body, PAGE)


def test_a_message_after_a_short_page_is_the_end():
    assert load(lambda request: numbered(request) or {"detail": "Nothing here"}, PAGE) == ALL


def test_an_error_with_status_200_is_not_a_row_or_an_end():
    def answer(request):
        return {"data": None, "errors": [{"message": "quota"}]} if request.query["page"] == "3" else numbered(request)

    with pytest.raises(TerminalError, match=r"page 3 reports an error.*quota"):
        load(answer, PAGE)


@pytest.mark.parametrize("fields", [{"kind": "rest"}, {"kind": "rest", "paging": {"kind": "single"}}, {"kind": "http"}])
@pytest.mark.parametrize(
    "body",
    [
        {"success": False, "message": "quota"},
        {"success": False, "data": [], "request_id": "a1", "timestamp": 1},
        {"ok": False, "error": "quota"},
        {"status": "error", "message": "quota"},
        {"status": "REQUEST_DENIED", "results": []},
        {"code": 429, "msg": "quota"},
        {"errorCode": "E12", "errorMessage": "quota"},
        {"Error Message": "quota"},
        {"errors": [{"message": "quota"}]},
        {"meta": {"code": 400}, "data": None},
        {"jsonrpc": "2.0", "id": 1, "error": {"code": -32600}},
        "<error><code>12</code><message>quota</message></error>",
        "<response><status>failed</status><reason>quota</reason></response>",
    ],
    ids=str,
)
def test_an_error_body_with_status_200_is_refused(fields, body):
    with answering(lambda _: body) as server, pytest.raises(TerminalError, match="reports an error"):
        contents(url=server.url, **fields)


@pytest.mark.parametrize(
    "record",
    [
        {"id": 7, "success": False},
        {"id": 7, "error": "timeout", "status": "failed"},
        {"job": "backup", "host": "db1", "success": False, "error": "timeout"},
        {"id": 7, "done": False, "more": True, "offset": "abc", "tags": ["a"]},
        {"id": 7, "next_id": 8, "total": 250},
    ],
    ids=str,
)
def test_a_record_may_have_a_field_that_an_error_or_a_page_has(record):
    with answering(lambda _: record) as server:
        assert [json.loads(page) for page in contents(kind="rest", url=server.url)] == [record]


def test_a_flag_that_may_be_about_something_else_never_ends_the_paging():
    def answer(request):
        start = int(request.query.get("cursor", 0))
        return {"data": rows(start), "done": done, "next": start + 5 if start < end else None}

    done, end = True, 20
    assert load(answer, {"kind": "cursor", "path": "next"}) == ALL
    done, end = False, 10
    with pytest.raises(TerminalError, match="there are more pages"):
        load(answer, {"kind": "cursor", "path": "next"})


def test_pages_are_fetched_at_once_and_kept_in_order():
    together = threading.Barrier(4, timeout=60)

    def answer(request):
        if 2 <= (page := int(request.query["page"])) <= 5:
            together.wait()
            time.sleep((5 - page) / 50)
        return numbered(request)

    assert load(answer, PAGE, concurrency=4, retries=0) == ALL


def test_only_the_page_that_failed_is_asked_for_again():
    asked = []

    def answer(request):
        asked.append(page := int(request.query["page"]))
        return Reply(status=502) if page > 6 or (page == 3 and asked.count(3) == 1) else numbered(request)

    assert load(answer, PAGE) == ALL
    assert [asked.count(page) for page in range(1, 7)] == [1, 1, 2, 1, 1, 1]


def test_the_rate_limit_holds_over_all_threads():
    started, times = time.monotonic(), []
    assert (
        load(lambda request: (times.append(time.monotonic()), numbered(request))[1], PAGE, requests_per_second=20)
        == ALL
    )
    assert all(moment - started >= number / 20 for number, moment in enumerate(sorted(times)))


def test_a_strict_rate_limit_does_not_use_up_the_retries():
    lock, last = threading.Lock(), [0.0]

    def answer(request):
        with lock:
            if time.monotonic() - last[0] < 0.04:
                return Reply(status=429, headers={"Retry-After": "0.05"})
            last[0] = time.monotonic()
        return numbered(request, total=60)

    assert load(answer, PAGE, retries=3) == list(range(1, 61))


@pytest.mark.parametrize(("stated", "most_requests"), [({}, 12), ({"total": 10**9}, 2), ({"total_pages": 11}, 1)])
def test_more_pages_than_the_limit_are_refused_as_early_as_possible(stated, most_requests):
    with answering(lambda request: {"data": [request.query]} | stated) as server:  # noqa: SIM117
        with pytest.raises(TerminalError, match=r"max_pages \(10\)"):
            contents(kind="rest", url=server.url, paging=PAGE, max_pages=10, concurrency=1)
    assert len(server.requests) <= most_requests


def test_exactly_the_limit_is_allowed():
    assert load(numbered, PAGE, max_pages=5) == ALL
