"""Explains in a task's log that the task was killed, and how to give it more memory."""

import os
from typing import Any

SETTING_OF_A_POD = 'a larger size, such as executor_config={"size": "large"}'
SETTING_OF_THE_RUNNER = 'the chart\'s resources.runner, or give this task a pod of its own with queue="pod"'
RUNNER_VARIABLE = "PODYARD_IS_RUNNER"


def explain_kill(_logger: Any, _level: str, event: Any) -> Any:
    """A log processor for a supervisor that outlives its task. If both are killed, the executor reports it."""
    if event.get("signal_name") == "SIGKILL" and (limit := os.environ.get("PODYARD_MEMORY_LIMIT_MI")):
        on_runner = RUNNER_VARIABLE in os.environ
        whose = "The runner's memory limit, for all of its tasks," if on_runner else "Its memory limit"
        setting = SETTING_OF_THE_RUNNER if on_runner else SETTING_OF_A_POD
        cause = "The task was killed by SIGKILL, most often for lack of memory."
        event["event"] = f"{cause} {whose} is {limit}Mi: raise it with {setting}."
    return event
