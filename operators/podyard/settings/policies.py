from pydantic import Field

from podyard.settings.base import Section
from podyard.settings.tasks import Quantities


class Route(Section):
    operator: str
    """The name of an operator's class, or of a class that it extends."""
    team: str = ""
    """Empty: every team."""
    pool: str = ""
    queue: str = ""
    """`runner` or `pod` also says where the task runs."""


class Policies(Section):
    max_active_runs: int = Field(default=16, ge=1)
    """Of one DAG. Like each limit here, it beats a DAG's higher value."""
    max_task_hours: float = Field(default=24, gt=0)
    """The ceiling on `execution_timeout`, and the timeout of a task that sets none."""
    default_retries: int = Field(default=0, ge=0)
    """For a task that sets none, outside `make_pipeline`."""
    required_tags: list[str] = Field(default_factory=list)
    """Each DAG needs a tag that begins with each of these, such as `tier:`."""
    forbidden_operators: list[str] = ["DockerOperator"]
    """By class name, subclasses included."""
    routes: list[Route] = Field(default_factory=list)
    """The first that matches a task sets its pool and queue."""
    backfill_priority: int = -10_000
    """Added to the priority of a backfill's tasks, so that scheduled runs go first."""
    allowed_registries: list[str] = Field(default_factory=list)
    """Where a team's pods may take images from, besides `images`, such as `registry.example/data`. Empty: anywhere."""
    quota: Quantities = {"pods": 100, "requests.cpu": 32, "requests.memory": "128Gi"}
    """Each team's ResourceQuota. Leave room for the pods that its running tasks launch."""
