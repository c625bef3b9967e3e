"""Every task process loads this, so the middleware is imported only when an API server builds it."""

from typing import TYPE_CHECKING

from airflow.plugins_manager import AirflowPlugin

if TYPE_CHECKING:
    from starlette.types import ASGIApp


def _gates(app: "ASGIApp") -> "ASGIApp":
    from podyard.api_server.teams import default_team, execution_api, no_role_page, rest_api, visibility
    from podyard.compat import asset_events

    asset_events.install_in_api_server()
    # `default_team` is outside `rest_api`, which checks the team that it fills in.
    for wrap in (rest_api.gate, default_team.gate, visibility.gate, no_role_page.middleware, execution_api.gate):
        app = wrap(app)
    return app


class TeamsPlugin(AirflowPlugin):
    name = "podyard_teams"
    fastapi_root_middlewares = [{"name": "podyard_teams", "middleware": _gates}]
