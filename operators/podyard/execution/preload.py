"""Imports, once in the parent process, the modules that every parse of a DAG file would otherwise import again."""

from importlib import import_module

from podyard.compat import task_output
from podyard.compat.preloading import preload_for_parsing

_FOR_PARSING = (
    "airflow.providers.standard.decorators.python",
    "airflow.providers.standard.operators.bash",
    "airflow.providers.standard.operators.trigger_dagrun",
    "airflow.providers.standard.sensors.external_task",
    "podyard.authoring.pipeline",
    "podyard.authoring.variables",
    "podyard.operators.loaders",
    "podyard.operators.stock_operator",
    "podyard.policies.dags",
    "podyard.policies.tasks",
)


def for_parsing() -> None:
    from podyard.loaders.spec import LoadSpec

    preload_for_parsing()
    task_output.install_line_reader()
    for module in _FOR_PARSING:
        import_module(module)
    LoadSpec.model_rebuild()
