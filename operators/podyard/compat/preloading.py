"""Does Airflow's lazy start-up work in a parent process, so that its forks do not each repeat it.

Relies on the modules that a parse and a task import, and on the caches of the providers manager, the listener manager
and the API client. Airflow's own pre-import covers only the imports at the top of a DAG file, and only in the
dag-processor.
"""

from importlib import import_module

PARSING_MODULES = (
    "airflow.dag_processing.dagbag",
    "airflow.sdk.definitions.decorators",
    "airflow.sdk.importers.yaml_importer",
)
TASK_MODULES = ("airflow.sdk.execution_time.supervisor", "airflow.sdk.execution_time.task_runner")


def preload_for_parsing() -> None:
    from airflow.sdk.providers_manager_runtime import ProvidersManagerTaskRuntime

    for module in PARSING_MODULES:
        import_module(module)
    providers = ProvidersManagerTaskRuntime()
    providers.initialize_providers_taskflow_decorator()
    providers.initialize_providers_asset_uri_resources()


def preload_for_tasks() -> None:
    from airflow.sdk.api.client import Client
    from airflow.sdk.listener import get_listener_manager
    from airflow.settings import dispose_orm

    # A task has no database, so its process must not inherit an engine.
    dispose_orm(do_log=False)
    for module in TASK_MODULES:
        import_module(module)
    get_listener_manager()
    # The first client loads the certificate authorities, which would cost each task 50 ms.
    Client(base_url="http://unused.invalid", token="").close()
