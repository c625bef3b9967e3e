"""Every task process loads this, so the middleware is imported only when an API server builds it."""

from typing import TYPE_CHECKING

from airflow.plugins_manager import AirflowPlugin

if TYPE_CHECKING:
    from starlette.types import ASGIApp


def _gates(app: "ASGIApp") -> "ASGIApp":
    from podyard.api_server.teams import execution_api, rest_api

    return execution_api.gate(rest_api.gate(app))


class TeamsPlugin(AirflowPlugin):
    name = "podyard_teams"
    fastapi_root_middlewares = [{"name": "podyard_teams", "middleware": _gates}]
