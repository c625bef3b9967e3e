"""What the runner does once, so that no task has to, and what each of its forks then does."""

import gc
import sys
from importlib import import_module

import structlog
from airflow.executors.base_executor import BaseExecutor
from airflow.executors.workloads import ExecuteTask
from airflow.sdk.api.client import Client
from airflow.sdk.configuration import conf
from airflow.sdk.listener import get_listener_manager
from airflow.sdk.log import configure_logging
from airflow.settings import dispose_orm

from podyard import settings
from podyard.execution import preload

_FOR_RUNNING = (
    "airflow.sdk.execution_time.supervisor",
    "airflow.sdk.execution_time.task_runner",
    "jinja2.ext",
    "podyard.delivery.bundle",
    "podyard.hub.log_shipper",
    "podyard.monitoring.observe",
    "podyard.policies.pods",
    "podyard.secrets.backend",
)


def prepare() -> None:
    dispose_orm(do_log=False)
    configure_logging(output=sys.stdout.buffer, json_output=True)
    preload.for_parsing()
    for module in (*_FOR_RUNNING, *(["podyard.secrets.vault"] if settings.current().secrets.vault.url else [])):
        import_module(module)
    get_listener_manager()
    # The first client loads the certificate authorities, which would cost each task 50 ms.
    Client(base_url="http://unused.invalid", token="").close()
    # Otherwise each fork's collector would touch, and so copy, every page.
    gc.collect()
    gc.freeze()


def supervise(workload: bytes) -> int:
    """Non-zero only if supervision itself failed. The task's own outcome goes to the API server."""
    try:
        for_a_collector = conf.getboolean("logging", "json_logs")
        BaseExecutor.run_workload(ExecuteTask.model_validate_json(workload), subprocess_logs_to_stdout=for_a_collector)
    except Exception:
        structlog.get_logger(__name__).exception("Supervision failed")
        return 1
    return 0
