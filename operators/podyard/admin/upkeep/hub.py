"""The upkeep pod's calls to the hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx

from podyard.admin.upkeep import UpkeepError
from podyard.hub_client import client

# Retention lists all of a bucket.
_TIMEOUT = httpx.Timeout(3 * 3600, connect=10)


@contextmanager
def _request(method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
    try:
        with client.connect() as hub, hub.stream(method, path, timeout=_TIMEOUT, **options) as reply:
            if reply.is_error:
                raise UpkeepError(f"The hub answered {reply.status_code}: {reply.read().decode()[:500]}")
            yield reply
    except httpx.TransportError as error:
        raise UpkeepError(f"The hub does not answer: {error!r}") from None


def ask(method: str, path: str, **options: Any) -> httpx.Response:
    with _request(method, path, **options) as reply:
        reply.read()
        return reply


def download(path: str, file: Path, **query: Any) -> None:
    with _request("GET", path, params=query) as reply, file.open("wb") as target:
        target.writelines(reply.iter_bytes())


def upload(path: str, file: Path) -> None:
    with file.open("rb") as source:
        ask("PUT", path, content=source)
