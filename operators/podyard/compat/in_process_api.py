"""Makes the task API that Airflow runs inside a process serve only its current version.

Airflow generates the routes and models of every past version when that API starts, which takes seconds. The only
client of an in-process API is the Task SDK of the same installation.

Relies on `create_task_execution_api_app`, and on Cadwyn generating the routes at start-up from the app's `versions`
and `_latest_version_router`. Neither has an option for this.
"""

import warnings
from typing import Any

from airflow.api_fastapi.execution_api import app as execution_api
from airflow.sdk.api.datamodels._generated import API_VERSION
from cadwyn import Version, VersionBundle
from cadwyn.route_generation import _route_is_deleted, copy_router

_create_stock_app = execution_api.create_task_execution_api_app


def _create_app(*arguments: Any, **options: Any) -> Any:
    # Airflow passes Cadwyn a deprecated argument, which is nothing that a DAG's author can mend.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        app: Any = _create_stock_app(*arguments, **options)
    app.versions = VersionBundle(Version(API_VERSION), api_version_var=app.versions.api_version_var)
    # Cadwyn refuses a route that is in none of the versions.
    router = app._latest_version_router = copy_router(app._latest_version_router)
    router.routes = [route for route in router.routes if not _route_is_deleted(route)]
    return app


def install() -> None:
    """Must not be called in the API server, whose tasks may run an older Task SDK."""
    execution_api.create_task_execution_api_app = _create_app
