from collections.abc import Sequence
from typing import Any

from airflow.executors.base_executor import BaseExecutor


class NoTeamExecutor(BaseExecutor):
    """The global executor that Airflow insists on. Work without a team has no namespace to run in, so it fails."""

    supports_callbacks = True
    supports_connection_test = True

    def queue_workload(self, workload: Any, session: Any) -> None:
        self.fail(workload.key, "Podyard runs only work that belongs to a team.")

    def _process_workloads(self, workload_items: Sequence[Any]) -> None:
        pass

    def end(self) -> None:
        pass

    def terminate(self) -> None:
        pass
