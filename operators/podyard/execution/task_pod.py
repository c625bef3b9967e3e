"""A task pod's program: Airflow's own, without the work that a process so short-lived gains nothing from."""

import gc
import json
import os
import sys
from typing import Any

from podyard.execution import prompt_exit
from podyard.execution.lean_imports import import_airflow


def prepare() -> None:
    gc.disable()
    import_airflow()
    from airflow.sdk.log import configure_logging

    from podyard import settings

    configure_logging(output=sys.stdout.buffer, json_output=True)
    prompt_exit.install()
    # Both the supervisor and its fork read them.
    settings.current()
    gc.freeze()
    gc.enable()


def supervise(workload: dict[str, Any]) -> None:
    """As `BaseExecutor.run_workload` does, whose module imports most of the database's models."""
    from airflow.sdk.api.datamodels._generated import BundleInfo, TaskInstance
    from airflow.sdk.configuration import conf
    from airflow.sdk.execution_time.supervisor import supervise_task

    supervise_task(
        ti=TaskInstance.model_validate(workload["ti"]),
        bundle_info=BundleInfo.model_validate(workload["bundle_info"]),  # type: ignore[arg-type]
        server=conf.get("core", "execution_api_server_url"),
        subprocess_logs_to_stdout=True,
        **{name: workload[name] for name in ("dag_rel_path", "token", "log_path", "sentry_integration")},
    )


if __name__ == "__main__":
    workload = json.loads(sys.argv[-1])
    if workload["type"] == "ExecuteTask":
        prepare()
        supervise(workload)
    else:
        from airflow.sdk.execution_time.execute_workload import main

        main()
    sys.stdout.flush()
    # Taking a thousand modules apart would cost half a second.
    os._exit(0)
