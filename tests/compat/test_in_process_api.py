from airflow.api_fastapi.execution_api import app as execution_api
from airflow.api_fastapi.execution_api.in_process import InProcessExecutionAPI
from airflow.api_fastapi.execution_api.versions import bundle
from airflow.sdk.api.datamodels._generated import API_VERSION

from podyard.compat import in_process_api


def test_only_the_version_of_the_installed_task_sdk_is_generated(monkeypatch):
    monkeypatch.setattr(execution_api, "create_task_execution_api_app", execution_api.create_task_execution_api_app)
    in_process_api.install()
    app = InProcessExecutionAPI().app
    app._cadwyn_initialize()
    assert [version for version, router in app.router.versioned_routers.items() if router.routes] == [API_VERSION]


def test_that_version_is_the_one_that_airflows_routes_are_written_for():
    assert (bundle.versions[0].value, bundle.head_version.changes) == (API_VERSION, ())
