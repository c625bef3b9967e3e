from pydantic import Field

from podyard.settings.base import Section


class Resources(Section):
    requests: dict[str, str | int | float] = Field(default_factory=dict)
    limits: dict[str, str | int | float] = Field(default_factory=dict)


class Tasks(Section):
    resources: Resources = Resources(requests={"cpu": "100m", "memory": "384Mi"}, limits={"memory": "2Gi"})
    """For a task pod or operator pod that asks for none."""
