"""Refuses an `executor_config` that changes a pod's identity or command. The scheduler can create pods in any team."""

from operator import attrgetter
from typing import Any

_FIXED_IN_POD = ("metadata.name", "metadata.namespace", "spec.service_account_name", "spec.service_account")
_FIXED_IN_MAIN_CONTAINER = ("command", "args")


class OverrideRefused(ValueError):
    remedy = "Remove it; to run another command, use podyard.operators.PodOperator"

    def __init__(self, problem: str) -> None:
        super().__init__(f"The task {problem}. {self.remedy}.")
        self.problem = problem


def check_executor_config(executor_config: Any) -> None:
    config = executor_config or {}
    pod = config.get("pod_override")
    containers = _field(pod, "spec.containers") or [None]
    overridden = [
        *(["pod_template_file"] if config.get("pod_template_file") else []),
        *(path for path in _FIXED_IN_POD if _field(pod, path)),
        *(f"the first container's {name}" for name in _FIXED_IN_MAIN_CONTAINER if _field(containers[0], name)),
    ]
    if overridden:
        raise OverrideRefused(f"sets {', '.join(overridden)} in its executor_config, which a task may not change")


def _field(model: Any, path: str) -> Any:
    try:
        return attrgetter(path)(model)
    except AttributeError:
        return None
