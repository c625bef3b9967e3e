"""Imports that every parse of a DAG would otherwise repeat."""

from importlib import import_module

_FOR_PARSING = (
    "airflow.dag_processing.dagbag",
    "airflow.providers.standard.decorators.python",
    "airflow.providers.standard.operators.bash",
    "airflow.providers.standard.operators.trigger_dagrun",
    "airflow.providers.standard.sensors.external_task",
    "airflow.sdk.definitions.decorators",
    "podyard.authoring.pipeline",
    "podyard.authoring.variables",
    "podyard.operators.loaders",
    "podyard.operators.stock",
    "podyard.policies.dags",
    "podyard.policies.tasks",
)


def for_parsing() -> None:
    from airflow.sdk.providers_manager_runtime import ProvidersManagerTaskRuntime

    from podyard.loaders.spec import LoadSpec

    for module in _FOR_PARSING:
        import_module(module)
    LoadSpec.model_rebuild()
    providers = ProvidersManagerTaskRuntime()
    providers.initialize_providers_taskflow_decorator()
    providers.initialize_providers_asset_uri_resources()
