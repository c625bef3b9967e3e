"""A middleware that runs a rule in place of some of Airflow's routes. A rule refuses the call or forwards it."""

import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any
from urllib.parse import urlencode

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Match, Mount, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class Refused(HTTPException):
    def __init__(self, message: str) -> None:
        super().__init__(403, message)


class Call(Request):
    """A request that a rule can pass on to Airflow."""

    def __init__(self, airflow: ASGIApp, scope: Scope, receive: Receive, path_params: dict[str, Any]) -> None:
        super().__init__({**scope, "path_params": path_params}, receive)
        self._airflow, self._original_scope = airflow, scope

    async def forward(self, body: object = None, *, path: str = "", query: Mapping[str, object] = {}) -> Response:
        """Returns Airflow's response to this call, optionally with another JSON body, path or some query parameters."""
        scope, content = dict(self._original_scope), await self.body()
        if body is not None:
            content = json.dumps(body).encode()
            MutableHeaders(scope=scope)["content-length"] = str(len(content))
        if path:
            scope["path"] = path
        if query:
            kept = [pair for pair in self.query_params.multi_items() if pair[0] not in query]
            scope["query_string"] = urlencode([*kept, *query.items()]).encode()
        unread: list[Message] = [{"type": "http.request", "body": content}]
        sent: list[Message] = []

        async def receive() -> Message:
            return unread.pop() if unread else await self.receive()

        async def send(message: Message) -> None:
            sent.append(message)

        await self._airflow(scope, receive, send)
        response = Response(b"".join(message.get("body", b"") for message in sent), sent[0]["status"])
        response.raw_headers = list(sent[0]["headers"])
        return response


def content_of(response: Response) -> Any:
    return json.loads(bytes(response.body))


def with_content(response: Response, content: object) -> Response:
    headers = {name: value for name, value in response.headers.items() if name != "content-length"}
    return JSONResponse(content, response.status_code, headers)


Rule = Callable[[Call], Awaitable[Response]]


class RuleMiddleware:
    """`rules` maps "METHOD,… /path" to a rule, or to None for a call that passes untouched. The first match counts.

    `otherwise` applies to every other call under `prefix`. Paths are matched by Starlette's own classes, so a rule
    matches the same spellings of a path as Airflow's route.
    """

    def __init__(self, app: ASGIApp, prefix: str, rules: Mapping[str, Rule | None], otherwise: Rule | None) -> None:
        self._app, self._mount, self._otherwise = app, Mount(prefix, app), otherwise
        self._routes = [
            (Route(path, app, methods=methods.split(",")), rule)
            for pattern, rule in rules.items()
            for methods, path in [pattern.split()]
        ]

    def rule_for(self, scope: Scope) -> tuple[Rule | None, dict[str, Any]]:
        match, mounted = self._mount.matches(scope)
        if scope["type"] != "http" or match is not Match.FULL:
            return None, {}
        scope = {**scope, **mounted}
        for route, rule in self._routes:
            match, found = route.matches(scope)
            if match is Match.FULL:
                return rule, found["path_params"]
        return self._otherwise, {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        rule, path_params = self.rule_for(scope)
        if rule is None:
            await self._app(scope, receive, send)
            return
        try:
            response = await rule(Call(self._app, scope, receive, path_params))
        except HTTPException as refusal:
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code)
        await response(scope, receive, send)
