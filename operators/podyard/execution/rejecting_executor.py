"""The global executor that Airflow requires. It fails all work, because work without a team has no namespace."""

from collections.abc import Sequence
from typing import Any

from airflow.executors.base_executor import BaseExecutor
from airflow.executors.workloads import WorkloadType


class RejectingExecutor(BaseExecutor):
    supported_workload_types = frozenset(WorkloadType)
    supports_task_instance_uuid = True

    def queue_workload(self, workload: Any, session: Any) -> None:
        self.fail(self.get_workload_key(workload), "Podyard runs only work that belongs to a team.")

    def _process_workloads(self, workload_items: Sequence[Any]) -> None:
        pass

    def end(self) -> None:
        pass

    def terminate(self) -> None:
        pass
