"""Lets a task wait in an executor's queue, for quota or a node, without losing its token or a try."""

from collections.abc import Sequence
from typing import Any

from airflow.configuration import conf
from airflow.utils.state import TaskInstanceState

SETTING = "airflow.config.scheduler.num_stuck_in_queued_retries"


def max_seconds() -> float:
    """Returns the longest wait. Airflow requeues a waiting task a fixed number of times, and then fails it."""
    rounds = conf.getint("scheduler", "num_stuck_in_queued_retries") + 1
    return rounds * conf.getfloat("scheduler", "task_queued_timeout")


class LongLivedTokens:
    """Replaces an executor's `jwt_generator`, so that a workload's token outlasts the whole wait.

    Airflow's token expires after `task_queued_timeout`, but Airflow requeues the task up to two minutes later. A pod
    that starts in between, or while no scheduler runs, would fail its try.
    """

    def __init__(self, generator: Any) -> None:
        self._generator = generator

    def generate(self, **arguments: Any) -> str:
        lifetime = max_seconds() + 2 * conf.getfloat("scheduler", "task_queued_timeout_check_interval")
        return str(self._generator.generate(**arguments | {"valid_for": lifetime}))


def schedule_again(not_adopted: Sequence[Any]) -> list[Any]:
    """For `try_adopt_task_instances`: schedules again the tasks that never started, and returns the others.

    Airflow starts a new try for each task that is returned, also for one that only waited in the last scheduler.
    """
    for ti in not_adopted:
        if ti.state == TaskInstanceState.QUEUED:
            ti.state = TaskInstanceState.SCHEDULED
    return [ti for ti in not_adopted if ti.state != TaskInstanceState.SCHEDULED]
