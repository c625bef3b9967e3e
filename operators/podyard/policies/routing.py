"""A task's pool and queue, and whether it runs on the team's warm runner or in a pod of its own."""

from contextlib import suppress
from typing import Any

from podyard.policies.task_options import is_a, set_option, stated
from podyard.settings import Settings

RUNNER_QUEUE = RUNNER_EXECUTOR = "runner"
POD_QUEUE = "pod"


def apply(task: Any, team: str | None, install: Settings) -> None:
    for route in install.policies.routes:
        if route.team in ("", team) and is_a(task, route.operator):
            task.pool, task.queue = route.pool or task.pool, route.queue or task.queue
            break
    # Anything in `executor_config` (an image, a size, a volume) describes a pod.
    if install.tasks.runner.enabled and not (task.executor or task.executor_config) and _belongs_on_runner(task):
        set_option(task, "executor", RUNNER_EXECUTOR)


def _belongs_on_runner(task: Any) -> bool:
    if task.queue == POD_QUEUE:
        return False
    only_waits = _reschedules(task) if is_a(task, "BaseSensorOperator") else False
    return only_waits or task.queue == RUNNER_QUEUE or is_a(task, "KubernetesPodOperator", "TriggerDagRunOperator")


def _reschedules(sensor: Any) -> bool:
    """A sensor that stays in its slot between pokes could starve the runner, so that one gets a pod."""
    if stated(sensor, "mode") is None:
        # A sensor that keeps state between pokes refuses.
        with suppress(ValueError):
            set_option(sensor, "mode", "reschedule")
    return bool((getattr(sensor, "mode", None) or stated(sensor, "mode")) == "reschedule")
