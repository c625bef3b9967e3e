"""Watches and other long requests to the Kubernetes API, which resume after a dropped connection."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from kubernetes.client import ApiException, CoreV1Api
from urllib3 import BaseHTTPResponse

from podyard.k8s.api_calls import API_ERRORS, MAX_OUTAGE_SECONDS, REQUEST_TIMEOUT, is_retryable

# This is the longest time for which a dead connection can go unnoticed.
_RECONNECT_SECONDS = 90


class Stream:
    """One reader's GET requests, which another thread may interrupt."""

    def __init__(self, client: CoreV1Api) -> None:
        self.closed = threading.Event()
        self._api = client.api_client
        self._response: BaseHTTPResponse | None = None

    def open(self, path: str, **query: Any) -> BaseHTTPResponse:
        # The generated methods lack `sinceTime`.
        request = self._api.param_serialize(
            "GET", f"/api/v1/{path}", query_params=list(query.items()), auth_settings=["BearerToken"]
        )
        reply = self._api.call_api(*request, _request_timeout=(REQUEST_TIMEOUT, _RECONNECT_SECONDS + 10))
        response: BaseHTTPResponse = reply.response
        if response.status != 200:
            raise ApiException(status=response.status, reason=response.data.decode(errors="replace"))
        self._response = response
        if self.closed.is_set():
            self.disconnect()
        return response

    def disconnect(self) -> None:
        """Ends the request in progress, as a dropped connection would."""
        if response := self._response:
            # The response may have just ended by itself.
            with suppress(ValueError, RuntimeError, OSError):
                response.shutdown()

    def close(self) -> None:
        self.closed.set()
        self.disconnect()

    @contextmanager
    def closed_after(self, seconds: float) -> Iterator[None]:
        timer = threading.Timer(seconds, self.close)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            self.close()

    def watch(self, collection: str, selector: str) -> Iterator[dict[str, Any] | None]:
        """Yields each state of the selected objects, and None whenever there is no object, until it is closed."""
        last_contact = time.monotonic()
        while not self.closed.is_set():
            try:
                # A new listing after each reconnection notices a deletion that happened in between.
                listing = self.open(collection, fieldSelector=selector).json()
                last_contact = time.monotonic()
                yield from listing["items"] or [None]
                for change in self._changes(collection, selector, listing["metadata"]["resourceVersion"]):
                    yield change["object"]
                    if change["type"] == "DELETED":
                        yield None
            except API_ERRORS as error:
                if not is_retryable(error) or time.monotonic() - last_contact > _RECONNECT_SECONDS + MAX_OUTAGE_SECONDS:
                    raise
            self.closed.wait(0.5)

    def _changes(self, collection: str, selector: str, version: str) -> Iterator[dict[str, Any]]:
        response = self.open(
            collection, fieldSelector=selector, watch=True, resourceVersion=version, timeoutSeconds=_RECONNECT_SECONDS
        )
        for lines in whole_lines(response):
            for change in map(json.loads, lines):
                if change["type"] == "ERROR":
                    return
                yield change


def model_of(client: CoreV1Api, state: dict[str, Any], kind: str) -> Any:
    state["metadata"].pop("managedFields", None)
    return client.api_client.deserialize(json.dumps(state), kind, "application/json")


def whole_lines(response: BaseHTTPResponse, *, keep_tail: bool = False) -> Iterator[list[bytes]]:
    """Yields lines in batches as they arrive. What follows the last newline is a line only with `keep_tail`."""
    pieces: list[bytes] = []
    try:
        while chunk := response.read1(1 << 16):
            pieces.append(chunk)
            if b"\n" in chunk:
                *lines, tail = b"".join(pieces).split(b"\n")
                pieces = [tail]
                yield lines
    finally:
        response.close()
    if keep_tail and any(pieces):
        yield [b"".join(pieces)]
