"""Reads a log from the hub."""

from collections.abc import Iterable, Iterator

import httpx

from podyard.hub_client import client


def read_lines(team: str, log_path: str, *, ended: bool, wait_seconds: float = 0) -> Iterator[bytes]:
    """Raises ConnectionError with a message for the log's reader."""
    query = {"path": log_path, "ended": str(ended), "wait": str(wait_seconds)}
    try:
        with (
            client.connect() as hub,
            hub.stream("GET", f"/logs/{team}", params=query, timeout=(hub.timeout.read or 0) + wait_seconds) as reply,
        ):
            yield from split_lines(reply.raise_for_status().iter_bytes())
    except httpx.HTTPError as error:
        raise ConnectionError(f"The log cannot be read from the hub now: {error!r}") from None


def split_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """httpx's `iter_lines` would also split at U+2028 and the like, which a JSON line may hold."""
    pending: list[bytes] = []
    for chunk in chunks:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield b"".join([*pending, end])
            pending.clear()
        pending.append(rest)
