"""Reads a request's JSON body in a dependency.

FastAPI parses a declared body before it runs any dependency, and so before the caller's token is checked. A
dependency runs after the route's own `dependencies` and after those of the parameters before it.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import HTTPException, Request
from pydantic import TypeAdapter, ValidationError


def json_body(kind: Any, max_bytes: int | None = None) -> Callable[[Request], Awaitable[Any]]:
    adapter = TypeAdapter(kind)

    async def read(request: Request) -> Any:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if max_bytes and len(body) > max_bytes:
                raise HTTPException(413, f"The request's body is limited to {max_bytes >> 20} MiB.")
        try:
            return adapter.validate_json(body)
        except ValidationError as error:
            raise HTTPException(422, [f"{each['loc']}: {each['msg']}" for each in error.errors()[:5]]) from None

    return read
