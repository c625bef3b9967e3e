"""A middleware that serves the UI's main script with a few exact replacements.

Relies on the script's place in the `airflow` package, and on the texts in `REPLACEMENTS`. A plugin can add pages to
the UI, but cannot change how its own pages behave.
"""

import hashlib
import re
from functools import cache
from importlib.resources import files

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

REPLACEMENTS = {
    # The log page stops polling once a reply has arrived after the task's end date. A task takes that date before it
    # runs its callbacks and reports its state, so such a reply can lack the last lines. Poll for 30 seconds more.
    ".state.dataUpdatedAt).isBefore(": ".state.dataUpdatedAt-30000).isBefore(",
}
_UI = files("airflow") / "ui/dist"


def script_path() -> str:
    return str(re.findall(r'<script type="module"[^>]* src="\./static/([^"]+)"', (_UI / "index.html").read_text())[0])


def stock_script() -> bytes:
    return (_UI / script_path()).read_bytes()


@cache
def _patched_script() -> tuple[bytes, str]:
    """Returns the script and its ETag."""
    script = stock_script()
    for old, new in REPLACEMENTS.items():
        script = script.replace(old.encode(), new.encode())
    return script, f'"{hashlib.sha256(script).hexdigest()[:32]}"'


class UiPatchMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app, self._path = app, f"/static/{script_path()}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        respond = self._app
        if scope.get("method") == "GET" and scope["path"].removeprefix(scope["root_path"]) == self._path:
            script, etag = _patched_script()
            # A proxy that compresses the script marks its ETag as weak.
            is_cached = etag in Headers(scope=scope).get("if-none-match", "")
            respond = Response(
                b"" if is_cached else script, 304 if is_cached else 200, {"ETag": etag}, "text/javascript"
            )
        await respond(scope, receive, send)
