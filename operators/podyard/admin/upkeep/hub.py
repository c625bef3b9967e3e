"""Sends the maintenance pod's requests to the hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx

from podyard.admin.upkeep import UpkeepError
from podyard.hub_client import client

# The timeout is long because retention lists every object in the bucket.
_TIMEOUT = httpx.Timeout(3 * 3600, connect=10)


@contextmanager
def _stream(method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
    try:
        with client.connect() as hub, hub.stream(method, path, timeout=_TIMEOUT, **options) as reply:
            if reply.is_error:
                raise UpkeepError(f"The hub answered {reply.status_code}: {reply.read().decode()[:500]}")
            yield reply
    except httpx.TransportError as error:
        raise UpkeepError(f"The hub is unavailable: {error!r}") from None


def request(method: str, path: str, **options: Any) -> httpx.Response:
    with _stream(method, path, **options) as reply:
        reply.read()
        return reply


def download(path: str, file: Path, **query: Any) -> None:
    with _stream("GET", path, params=query) as reply, file.open("wb") as target:
        target.writelines(reply.iter_bytes())


def upload(path: str, file: Path) -> None:
    with file.open("rb") as source:
        request("PUT", path, content=source)
