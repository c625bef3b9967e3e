"""Downloads, and what they share with REST loads: credentials, redirects, retries and limits."""

import base64
import gzip
import logging
import socket
import time
import traceback
import tracemalloc
from email.utils import formatdate
from itertools import pairwise
from urllib.parse import unquote_plus

import pytest

from podyard.loaders.errors import LoadError, NoInputError, TerminalError, TransientError
from podyard.loaders.sources.rate_limiter import retry_after
from tests.loaders.sources.fetching import contents, fetched, opened
from tools.servers.rest import Reply, answering
from tools.servers.running import certificate, free_port

CSV = b"id\n1\n"
SECRET = "s3cr3t/+value"
LOGINS = [
    {"auth": {"kind": "bearer", "token": SECRET}},
    {"auth": {"kind": "basic", "username": "ann", "password": SECRET}},
    {"auth": {"kind": "api_key", "key": SECRET}},
    {"auth": {"kind": "api_key", "key": SECRET, "name": "appid", "location": "query"}},
    {"headers": {"X-Own": SECRET}},
    {"params": {"api_key": SECRET}},
]


def answering_in_order(*replies):
    replies = iter(replies)
    return answering(lambda _: next(replies))


def carries_secret(request):
    basic = base64.b64encode(f"ann:{SECRET}".encode()).decode()
    return any(text in f"{request.headers}{request.query}{request.body}" for text in (SECRET, basic))


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    return certificate(tmp_path_factory.mktemp("tls"), "127.0.0.1")


def test_https_is_verified_and_a_private_ca_may_be_given(pem):
    with answering(lambda _: CSV, certificate=pem) as server:
        assert contents(kind="http", url=server.url, ca=pem[0].read_text()) == [CSV]
        with pytest.raises(TerminalError, match=r"not trusted.*`ca`"):
            fetched(kind="http", url=server.url)


@pytest.mark.parametrize(
    "cut",
    [
        Reply(CSV[:3], headers={"Content-Length": "5"}, hang_up=True),
        Reply(b"3\r\nid\n\r\n", headers={"Content-Length": None, "Transfer-Encoding": "chunked"}, hang_up=True),
        Reply(gzip.compress(CSV)[:-9], headers={"Content-Length": None, "Content-Encoding": "gzip"}, hang_up=True),
    ],
)
def test_a_body_that_is_cut_short_is_fetched_again_and_never_loaded(cut):
    with answering_in_order(cut, cut, Reply(gzip.compress(CSV), headers={"Content-Encoding": "gzip"})) as server:
        with pytest.raises(TransientError):
            fetched(kind="http", url=server.url, retries=0)
        assert contents(kind="http", url=server.url) == [CSV]


@pytest.mark.parametrize(
    ("status", "error", "requests"),
    [
        *((status, TerminalError, 1) for status in (304, 400, 401, 403)),
        *((status, TransientError, 2) for status in (202, 429, 503)),
        (404, NoInputError, 1),
    ],
)
def test_a_status_decides_whether_to_try_again(status, error, requests):
    with answering(lambda _: Reply(status=status)) as server, pytest.raises(error, match=f"HTTP {status}"):
        fetched(kind="http", url=server.url, retries=1)
    assert len(server.requests) == requests


def test_a_server_that_is_down_or_never_answers_is_transient():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for port in (free_port(), silent.getsockname()[1]):
            with pytest.raises(TransientError):
                fetched(kind="http", url=f"http://127.0.0.1:{port}/", retries=0, timeout=0.2)


def test_a_retry_waits_for_retry_after():
    times, replies = [], iter([Reply(status=429, headers={"Retry-After": "1"}), CSV])
    with answering(lambda _: (times.append(time.monotonic()), next(replies))[1]) as server:
        assert contents(kind="http", url=server.url) == [CSV]
    assert all(later - earlier >= 1 for earlier, later in pairwise(times))


def test_retry_after_may_be_a_date():
    assert 3000 < retry_after(formatdate(time.time() + 3600, usegmt=True)) <= 3600
    assert retry_after("soon") is None


def test_a_very_long_retry_after_is_left_to_the_scheduler():
    with (
        answering_in_order(Reply(status=503, headers={"Retry-After": "86400"})) as server,
        pytest.raises(TransientError),
    ):
        fetched(kind="http", url=server.url)


def test_a_response_over_the_size_limit_is_refused():
    reply = Reply(gzip.compress(bytes(10**7)), headers={"Content-Encoding": "gzip"})
    with answering_in_order(reply) as server, pytest.raises(TerminalError, match=r"limits\.unpacked_bytes"):
        fetched(kind="http", url=server.url, read={"limits": {"unpacked_bytes": 10**6}})


def test_a_login_form_is_not_data():
    reply = Reply("\n<!DOCTYPE html><html>Sign in</html>", headers={"Content-Type": "text/html"})
    with answering_in_order(reply) as server, pytest.raises(TerminalError, match="web page"):
        fetched(kind="http", url=server.url)


@pytest.mark.parametrize(
    ("content_type", "expected"),
    [
        ('text/csv; charset="Windows-1251"', ("csv", "cp1251")),
        ("application/vnd.api+json; charset=utf-8", ("json", None)),
        ("application/x-ndjson", ("jsonl", None)),
        ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", (None, None)),
        ("text/plain; charset=binary", (None, None)),
    ],
)
def test_the_content_type_is_passed_on(tmp_path, content_type, expected):
    with (
        answering_in_order(Reply(CSV, headers={"Content-Type": content_type})) as server,
        opened(kind="http", url=server.url) as s,
    ):
        [file] = s.items()[0].fetch(tmp_path / "a")
    assert (file.format, file.encoding) == expected


def test_a_key_follows_the_query_but_not_its_signature():
    def key(query):
        with opened(kind="http", url=f"https://files.example/a.csv?{query}") as source:
            return source.items()[0].key

    assert key("X-Amz-Date=1&X-Amz-Signature=a") == key("token=b") == "https://files.example/a.csv"
    assert key("day=1&sig=a&se=1") == key("se=2&sig=b&day=1") != key("day=2&sig=a&se=1")


def test_a_signed_query_is_sent_as_it_was_given():
    with answering(lambda _: CSV) as server:
        fetched(kind="http", url=f"{server.url}/a?sig=a%2Fb+c&flag", params={"q": "ø&=", "id": [1, 2]})
    assert server.requests[0].target == "/a?sig=a%2Fb+c&flag&q=%C3%B8%26%3D&id=1&id=2"


@pytest.mark.parametrize("login", LOGINS)
@pytest.mark.parametrize("way", ["redirect", "link"])
def test_credentials_do_not_go_to_another_origin(login, way):
    def answer(request):
        url = other.url + request.target  # With the whole query, as servers copy it.
        headers = {"Set-Cookie": f"session={SECRET}"}
        if way == "redirect":
            return Reply(status=307, headers=headers | {"Location": url})
        return Reply([{"id": 1}], headers=headers | {"Link": f"<{url}>; rel=next"})

    with answering(lambda _: [{"id": 2}]) as other, answering(answer) as server:
        assert contents(kind="rest", url=server.url, paging={"kind": "link"}, **login)[-1] == b'[{"id": 2}]'
    assert [carries_secret(request) for request in server.requests + other.requests] == [True, False]


@pytest.mark.parametrize("login", LOGINS[:5])
def test_credentials_follow_a_redirect_within_the_origin(login):
    with answering_in_order(Reply(status=302, headers={"Location": "/moved"}), CSV) as server:
        fetched(kind="http", url=server.url, **login)
    assert [carries_secret(request) for request in server.requests] == [True, True]


def test_a_body_does_not_go_to_another_origin():
    with (
        answering(lambda _: CSV) as other,
        answering_in_order(Reply(status=307, headers={"Location": other.url})) as server,
        pytest.raises(TerminalError, match="not sent to another origin"),
    ):
        fetched(kind="rest", url=server.url, method="POST", body={"key": SECRET})
    assert not other.requests


@pytest.mark.parametrize("header", ["Location", "Link"])
def test_https_never_leads_to_http(pem, header):
    def answer(_):
        if header == "Location":
            return Reply(status=302, headers={"Location": plain.url})
        return Reply([{"id": 1}], headers={"Link": f'<{plain.url}>; rel="next"'})

    with answering(lambda _: CSV) as plain, answering(answer, certificate=pem) as server:  # noqa: SIM117
        with pytest.raises(TerminalError, match="from HTTPS"):
            fetched(kind="rest", url=server.url, ca=str(pem[0]), paging={"kind": "link"})
    assert not plain.requests


def test_a_link_to_the_same_server_without_tls_is_followed_with_it(pem):
    def answer(request):
        last = request.path == "/2"
        return {"data": [{"id": last}], "next": None if last else f"{server.url.replace('https', 'http')}/2"}

    with answering(answer, certificate=pem) as server:
        assert len(contents(kind="rest", url=server.url, ca=str(pem[0]), paging={"kind": "next_url"})) == 2


def test_a_redirect_loop_is_refused():
    with answering(lambda _: Reply(status=302, headers={"Location": "/"})) as server:  # noqa: SIM117
        with pytest.raises(TerminalError, match="redirects more than"):
            fetched(kind="http", url=server.url)


@pytest.mark.parametrize("login", LOGINS)
def test_secrets_stay_out_of_errors_logs_and_keys(login, caplog):
    def echo(request):
        headers = [request.headers[name] for name in ("Authorization", "X-API-Key", "X-Own")]
        return Reply(f"{request.target} {headers}", 400 if server.requests[1:] else 503, {"Retry-After": "0"})

    caplog.set_level(logging.INFO)
    with answering(echo) as server, opened(kind="rest", url=server.url, **login) as source:
        keys = [item.key for item in source.items()]
        with pytest.raises(LoadError) as error:
            fetched(kind="rest", url=server.url, **login)
    output = f"{keys}{caplog.text}{traceback.format_exception(error.value)}"
    assert "s3cr3t" not in output
    assert base64.b64encode(b"ann:s3cr3").decode() not in output


@pytest.mark.parametrize("location", ["body", "header"])
def test_an_oauth2_token_is_reused_and_renewed_when_it_is_refused(location):
    def issue(request):
        login = base64.b64decode(request.headers.get("Authorization", "")[6:]).decode()
        assert (request.form.get("client_secret") or unquote_plus(login.removeprefix("ann:"))) == SECRET
        assert (request.form["grant_type"], request.form["scope"]) == ("client_credentials", "read")
        return {"access_token": f"t{len(provider.requests)}", "expires_in": 3600}

    def answer(request):
        page = int(request.query["page"])
        if page > 2 and request.headers["Authorization"] == "Bearer t1":
            return Reply(status=401)
        return [{"id": page}] if 0 < page <= 6 else []

    with answering(issue) as provider, answering(answer) as server:
        auth = {"kind": "oauth2", "token_url": provider.url, "client_id": "ann", "client_secret": SECRET}
        auth |= {"scope": "read", "location": location}
        assert len(contents(kind="rest", url=server.url, auth=auth, paging={"kind": "page"})) == 6
    assert len(provider.requests) == 2
    assert not any(map(carries_secret, server.requests))


def test_a_wrong_client_secret_is_terminal():
    with answering(lambda request: Reply({"error": "invalid_client", "sent": request.form}, 401)) as server:
        auth = {"kind": "oauth2", "token_url": server.url, "client_id": "ann", "client_secret": SECRET}
        with pytest.raises(TerminalError, match=r"HTTP 401 invalid_client$"):
            fetched(kind="rest", url=server.url, auth=auth)
    assert len(server.requests) == 1


@pytest.mark.parametrize("body", [{"login": {"password": SECRET}}, f"<r><Token>{SECRET}</Token></r>"])
def test_a_secret_in_the_body_stays_out_of_errors(body):
    with answering(lambda request: Reply(request.body, 400)) as server, pytest.raises(TerminalError, match=r"\*\*\*"):
        fetched(kind="rest", url=server.url, method="POST", body=body)


@pytest.mark.parametrize("layout", ['{"next": "a", "tags": []}\n', '{"data": [{"next": "a", "tags": []}]}'])
def test_a_large_response_is_checked_for_paging_without_being_held_in_memory(tmp_path, layout):
    body = (layout * 400_000).replace(']}{"data": [', ",").encode()
    with answering_in_order(body) as server, opened(kind="rest", url=server.url) as source:
        tracemalloc.start()
        [file] = source.items()[0].fetch(tmp_path / "pages")
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert file.path.stat().st_size == len(body)
    assert peak < len(body) / 2


def test_a_line_break_in_a_header_is_refused_without_quoting_it():
    with answering(lambda _: CSV) as server, pytest.raises(TerminalError, match="'X-Own' holds a character") as error:
        fetched(kind="http", url=server.url, headers={"X-Own": f"{SECRET}\r\nX: y"})
    assert SECRET not in str(error.value)
