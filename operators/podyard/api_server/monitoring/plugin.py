"""The Airflow plugin that registers the Monitoring page, the listener and the patches of the UI."""

from typing import Any, Literal

from airflow.plugins_manager import AirflowPlugin

from podyard.monitoring import listener

# With no leading slash, a link follows the UI's own base path.
_PAGE = "podyard/monitoring/"
_QUERIES: dict[Literal["nav", "dag", "task"], str] = {
    "nav": "",
    "dag": "?dag={DAG_ID}",
    "task": "?dag={DAG_ID}&task={TASK_ID}",
}


def _patch_ui(app: Any) -> Any:
    from podyard.compat.ui_patches import UiPatchMiddleware

    return UiPatchMiddleware(app)


class MonitoringPlugin(AirflowPlugin):
    name = "podyard_monitoring"
    listeners = [listener]
    fastapi_root_middlewares = [{"name": "podyard_ui_patches", "middleware": _patch_ui}]
    external_views = [
        {
            "name": "Monitoring",
            "href": _PAGE + query,
            "destination": destination,
            "url_route": f"monitoring-{destination}",
        }
        for destination, query in _QUERIES.items()
    ]

    @property
    def fastapi_apps(self) -> list[Any]:  # type: ignore[override]
        """A property, because every task loads this plugin and only the API server needs the app."""
        from podyard.api_server.monitoring.page import app

        return [{"name": "Monitoring", "app": app, "url_prefix": f"/{_PAGE.rstrip('/')}"}]
