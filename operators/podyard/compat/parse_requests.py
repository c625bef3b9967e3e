"""Answers the requests of a DAG file's code in the dag-processor with the rights of the file's team.

Stock Airflow answers them from an in-process task API that knows no team and checks nothing. A file then cannot read
its own team's Variables and Connections, but can read any team's XComs and overwrite any team's Variables.

Relies on `_configure_in_process_auth`, on the dependencies `get_team_name_dep` and `has_xcom_access`, and on the
dag-processor passing one request at a time to its client, in `_handle_request`.
"""

from collections.abc import Callable
from typing import Any

from airflow.api_fastapi.execution_api import in_process
from airflow.api_fastapi.execution_api.routes.xcoms import has_xcom_access
from airflow.api_fastapi.execution_api.security import get_team_name_dep
from airflow.dag_processing.processor import BaseDagFileProcessorProcess
from fastapi import FastAPI, HTTPException, Request
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from podyard.compat import ownership

_TEAM_HEADER = "podyard-team"


def _team(request: Request) -> str:
    return request.headers[_TEAM_HEADER]


def _require_own_dag(dag_id: str, request: Request) -> None:
    if ownership.team_of_dag(dag_id) not in (_team(request), None):
        raise HTTPException(403, f"The XComs of the DAG {dag_id} belong to another team.")


def install(middleware: Callable[[ASGIApp], ASGIApp]) -> None:
    """`middleware` has the rules between teams. It finds the caller's team in `scope["podyard.team"]`."""
    configure_stock_auth = in_process._configure_in_process_auth
    handle_stock_request = BaseDagFileProcessorProcess._handle_request

    def with_team(app: ASGIApp) -> ASGIApp:
        with_rules = middleware(app)

        async def call(scope: Scope, receive: Receive, send: Send) -> None:
            await with_rules({**scope, "podyard.team": Headers(scope=scope)[_TEAM_HEADER]}, receive, send)

        return call

    def configure_auth(app: FastAPI, **options: Any) -> None:
        configure_stock_auth(app, **options)
        app.dependency_overrides |= {get_team_name_dep: _team, has_xcom_access: _require_own_dag}
        app.add_middleware(with_team)

    def handle_request(process: Any, *request: Any) -> None:
        # Each team has one bundle, which has the team's name.
        process.client.headers[_TEAM_HEADER] = process.bundle_name
        handle_stock_request(process, *request)

    in_process._configure_in_process_auth = configure_auth
    BaseDagFileProcessorProcess._handle_request = handle_request  # type: ignore[method-assign, assignment]
