"""Tasks that report which of Podyard's patches are in their process, for tests/cluster/test_compat.py."""

import os
import sys
from pathlib import Path

from airflow.sdk import DAG, task
from airflow.sdk.providers_manager_runtime import ProvidersManagerTaskRuntime

# This runs before the file uses a decorator, so only a parent process can have filled the cache.
PRELOADED = "taskflow_decorators" in ProvidersManagerTaskRuntime()._initialized_cache


def report():
    from airflow.sdk.execution_time.supervisor import ensure_secrets_backend_loaded

    from podyard.compat.supervisor_comms import get_variable

    return {
        "an absent variable": get_variable("patched_absent"),
        "preloaded": PRELOADED,
        "has the models": "sqlalchemy" in sys.modules,
        "secrets back ends": [type(backend).__name__ for backend in ensure_secrets_backend_loaded()],
        "program": Path(f"/proc/{os.getppid()}/cmdline").read_text().split("\0")[:3],
    }


with DAG("patched", description=f"preloaded: {PRELOADED}"):
    task(task_id="in_a_pod")(report)()
    task(task_id="on_the_runner", queue="runner")(report)()
