"""The program of a task pod. It does what Airflow's own does, without the work that one task does not need."""

import gc
import json
import os
import runpy
import sys

from podyard.compat import task_imports, task_supervisor
from podyard.projects.discovery import DAG_IMPORTERS


def prepare() -> None:
    gc.disable()
    task_imports.import_airflow()
    from airflow.sdk.log import configure_logging

    from podyard import settings

    configure_logging(output=sys.stdout.buffer, json_output=True)
    # Both the supervisor and its fork read the settings.
    settings.current()
    gc.freeze()
    gc.enable()


def skip_yaml_importer(dag_file: str) -> None:
    """Airflow would load the importer for DAGs in YAML to parse a Python file too."""
    from airflow.sdk.configuration import conf

    option = ("dag_processor", "dag_importer_configs")
    if dag_file.endswith(".py") and conf.getjson(*option, fallback=None) == DAG_IMPORTERS:
        conf.set(*option, "[]")


if __name__ == "__main__":
    workload = json.loads(sys.argv[-1])
    if workload["type"] == "ExecuteTask":
        prepare()
        skip_yaml_importer(workload["dag_rel_path"])
        task_supervisor.supervise_task(workload)
    else:
        runpy.run_module(task_supervisor.STOCK_PROGRAM, run_name="__main__")
    sys.stdout.flush()
    # Finalizing a thousand modules would cost half a second.
    os._exit(0)
