"""One HTTP request, brought whole to disk: with credentials where they belong, redirects, retries and deadlines."""

import gzip
import json
import logging
import random
import re
import time
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import httpx
from pydantic import JsonValue

from podyard.loaders.errors import TerminalError, TransientError
from podyard.loaders.sources import addresses
from podyard.loaders.sources.credentials import Credentials, is_passing
from podyard.loaders.sources.pace import Pace, retry_after
from podyard.loaders.sources.spec import Web
from podyard.loaders.sources.tls import tls_context, untrusted

log = logging.getLogger(__name__)
logging.getLogger("httpx").setLevel(logging.WARNING)  # Below that, it logs each address with its query.

_MAX_REDIRECTS = 10
_MAX_PAUSE = 300
_SLOWEST = 1000
"""Bytes a second. A reply that only trickles would never reach the timeout."""


@dataclass(frozen=True)
class Call:
    url: str
    method: str = "GET"
    body: dict[str, JsonValue] | str | None = None


@dataclass(frozen=True)
class Reply:
    url: str
    """After any redirects."""
    path: Path
    headers: httpx.Headers
    next_link: str | None


class RefusedError(TerminalError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class _BusyError(TransientError):
    def __init__(self, message: str, pause: float | None) -> None:
        super().__init__(message)
        self.pause = pause


class Session:
    def __init__(self, spec: Web, size_limit: int, per_second: float | None = None) -> None:
        self.pace = Pace(per_second)
        self.credentials = Credentials(spec)
        self._spec = spec
        self._size_limit = size_limit
        self._successes = 0
        self._headers = {"Accept": "*/*", "Accept-Encoding": "gzip", "User-Agent": "podyard"}
        limits = httpx.Limits(max_keepalive_connections=64)
        self._client = httpx.Client(verify=tls_context(spec.ca), limits=limits)

    def close(self) -> None:
        self.pace.stop()
        self._client.close()

    def fetch(self, call: Call, name: str, target: Path, *, retry: bool = True) -> Reply:
        """`name` stands for the call in messages. Without `retry`, only a rate limit is waited out."""
        failures, renewed = 0, False
        while True:
            successes, headers = self._successes, {}
            try:
                self.pace.wait()
                headers = self.credentials.headers()
                reply = self._attempt(call, headers, name, target)
            except RefusedError as error:
                if error.status != 401 or renewed or not self.credentials.renew(headers.get("Authorization")):
                    raise
                renewed = True
            except TransientError as error:
                busy = isinstance(error, _BusyError)
                asked = error.pause if isinstance(error, _BusyError) else None
                if failures >= self._spec.retries or (asked or 0) > _MAX_PAUSE or not (retry or busy):
                    raise TransientError(str(error)) from None
                delay = min(2**failures / 4, 30) * random.uniform(1, 1.5) if asked is None else asked
                self.pace.sleep(0)
                log.info("%s; trying again in %.1f s", error, delay)
                if busy:
                    self.pace.pause(delay)
                self.pace.sleep(delay)
                # Losing a rate limit's one place to another of our own pages is not this page's failure.
                failures += not busy or self._successes == successes
            else:
                self._successes += 1
                return reply

    def _attempt(self, call: Call, headers: dict[str, str], name: str, target: Path) -> Reply:
        try:
            for _ in range(_MAX_REDIRECTS):
                response = self._client.send(self._request(call, headers, name), stream=True)
                try:
                    if not response.has_redirect_location:
                        self._check(response, name)
                        self._save(response, name, target)
                        return Reply(call.url, target, response.headers, _next_link(response.headers))
                finally:
                    response.close()
                url = urljoin(call.url, response.headers["Location"])
                if urlsplit(call.url).scheme == "https" and urlsplit(url).scheme != "https":
                    raise TerminalError(f"{name} redirects from HTTPS to {addresses.shown(url)}")
                # Browsers drop a POST's body at a 301 or 302, which here would drop the query's filters.
                call = Call(url) if response.status_code == 303 else replace(call, url=url)
                self.pace.wait()
        except (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.LocalProtocolError, ValueError):
            raise TerminalError(f"{name}: the address, or one that it leads to, is not valid") from None
        except httpx.RequestError as error:
            reason = self.credentials.masked(str(error)) or type(error).__name__
            raise untrusted(name, error) or TransientError(f"{name}: {reason}") from None
        raise TerminalError(f"{name} redirects more than {_MAX_REDIRECTS} times")

    def _request(self, call: Call, credentials: dict[str, str], name: str) -> httpx.Request:
        headers = httpx.Headers(self._headers)
        timeout = {"timeout": httpx.Timeout(self._spec.timeout).as_dict()}
        if not self._is_own(call.url):
            if call.body is not None:
                raise TerminalError(f"{name} leads to {addresses.shown(call.url)}, and a body is not sent elsewhere")
            return httpx.Request(call.method, self.credentials.stripped(call.url), headers=headers, extensions=timeout)
        body = json.dumps(call.body) if isinstance(call.body, dict) else call.body
        if body is not None:
            kinds = {"{": "json", "[": "json", "<": "xml"}
            headers["Content-Type"] = f"application/{kinds.get(body.lstrip()[:1], 'x-www-form-urlencoded')}"
        headers.update(httpx.Headers(credentials, encoding="utf-8"))
        url = addresses.with_params(call.url, self.credentials.params)
        cookies = self._client.cookies or None
        return httpx.Request(call.method, url, headers=headers, content=body, cookies=cookies, extensions=timeout)

    def _is_own(self, url: str) -> bool:
        own, other = addresses.origin(self._spec.url), addresses.origin(url)
        return other == own or (own == ("http", other[1], 80) and other == ("https", own[1], 443))

    def _check(self, response: httpx.Response, name: str) -> None:
        status = response.status_code
        if response.is_success and not is_passing(status):
            return
        text = next(response.iter_bytes(4096), b"").decode(errors="replace")
        detail = " ".join(self.credentials.masked(text).split())[:200] if "<html" not in text.lower() else ""
        message = f"{name}: HTTP {status} {httpx.codes.get_reason_phrase(status)} {detail}".strip()
        if not self._is_own(str(response.url)):
            message += f" (from {addresses.shown(str(response.url))}, to which credentials are not sent)"
        pause = retry_after(response.headers.get("Retry-After"))
        if status == 429 or (pause is not None and (status == 403 or is_passing(status))):
            raise _BusyError(message, pause)
        raise TransientError(message) if is_passing(status) else RefusedError(message, status)

    def _save(self, response: httpx.Response, name: str, target: Path) -> None:
        # httpx does not notice a gzip stream that stops short.
        zipped = response.headers.get("Content-Encoding", "").lower() == "gzip"
        received = target.with_suffix(".gz") if zipped else target
        with received.open("wb") as copy:
            copy.writelines(self._limited(response.iter_raw() if zipped else response.iter_bytes(), name))
        if zipped:
            try:
                with gzip.open(received) as stream, target.open("wb") as copy:
                    copy.writelines(self._limited(iter(partial(stream.read, 2**20), b""), name))
            except (EOFError, gzip.BadGzipFile, zlib.error):
                raise TransientError(f"{name}: the compressed reply is cut short or damaged") from None
            received.unlink()

    def _limited(self, chunks: Iterable[bytes], name: str) -> Iterator[bytes]:
        size, deadline = 0, time.monotonic() + self._spec.timeout
        for chunk in chunks:
            size += len(chunk)
            if size > self._size_limit:
                raise TerminalError(f"{name} is larger than limits.unpacked_bytes ({self._size_limit})")
            if time.monotonic() > deadline + size / _SLOWEST:
                raise TransientError(f"{name} arrives too slowly")
            self.pace.sleep(0)
            yield chunk


def _next_link(headers: httpx.Headers) -> str | None:
    """httpx's own parser stumbles over a `;` in the address, and over several relations in one `rel`."""
    for address, attributes in re.findall(r"<([^>]*)>([^<]*)", headers.get("Link", "")):
        relation = re.search(r'\brel\s*=\s*(?:"([^"]*)"|([\w-]+))', attributes.lower())
        if relation and "next" in (relation[1] or relation[2] or "").split():
            return str(address)
    return None
