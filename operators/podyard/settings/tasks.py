from typing import Any

from pydantic import Field

from podyard.settings.base import Section

Quantities = dict[str, str | int | float]


class Resources(Section):
    requests: Quantities = Field(default_factory=dict)
    limits: Quantities = Field(default_factory=dict)


def asks(cpu: str, memory: str, memory_limit: str) -> Resources:
    """No CPU limit: throttling leaves cores idle, and only makes things late."""
    return Resources(requests={"cpu": cpu, "memory": memory}, limits={"memory": memory_limit})


class Size(Resources):
    node_selector: dict[str, str] = Field(default_factory=dict)
    tolerations: list[dict[str, str | int]] = Field(default_factory=list)


class Runner(Section):
    enabled: bool = True
    """Each team's warm process, for tasks that only launch or wait, and for those with `queue="runner"`."""
    replicas: int = Field(default=1, ge=1)
    slots: int = Field(default=32, ge=1)
    """Tasks at once in each replica. They share its memory, which is `resources.runner`."""


_GPU = "nvidia.com/gpu"


class Tasks(Section):
    pods_at_once: int = Field(default=32, ge=1)
    """How many tasks of one team run in pods of their own at a time."""
    sizes: dict[str, Size] = {
        "small": Size(**asks("100m", "384Mi", "2Gi").model_dump()),
        "large": Size(**asks("2", "8Gi", "8Gi").model_dump()),
        "gpu": Size(
            requests={"cpu": "2", "memory": "8Gi"},
            limits={"memory": "8Gi", _GPU: 1},
            tolerations=[{"key": _GPU, "operator": "Exists"}],
        ),
    }
    """A task picks one with `executor_config={"size": "large"}`; else it is `small`."""
    init_containers: list[dict[str, Any]] = Field(default_factory=list)
    """Containers that run first in every task pod, operator pod and runner."""
    sidecars: list[dict[str, Any]] = Field(default_factory=list)
    """Containers that run beside each of those, and are stopped when its work ends."""
    volumes: list[dict[str, Any]] = Field(default_factory=list)
    """Volumes for those containers."""
    runner: Runner = Field(default_factory=Runner)
