from pydantic import Field

from podyard.settings.base import Section
from podyard.settings.tasks import Quantities


class Route(Section):
    operator: str
    """Matches operators by the name of their class, or of a class that they extend."""
    team: str = ""
    """Limits the route to one team. If empty, the route applies to every team."""
    pool: str = ""
    """Sets the pool of the matched tasks."""
    queue: str = ""
    """Sets the queue of the matched tasks. `runner` and `pod` also choose where a task runs."""


class Policies(Section):
    max_active_runs: int = Field(default=16, ge=1)
    """Limits the concurrent runs of one DAG. It overrides a higher value in the DAG."""
    max_task_hours: float = Field(default=24, gt=0)
    """Limits a task's `execution_timeout`, and is the timeout of a task that sets none."""
    default_retries: int = Field(default=0, ge=0)
    """Sets the retries of a task that sets none and is not built by `make_pipeline`."""
    required_tags: list[str] = Field(default_factory=list)
    """Lists tag prefixes, such as `tier:`. Every DAG must have a tag with each of them."""
    forbidden_operators: list[str] = ["DockerOperator"]
    """Lists the class names of operators that no DAG may use. Their subclasses are refused too."""
    routes: list[Route] = Field(default_factory=list)
    """Assigns pools and queues by operator. The first route that matches a task applies."""
    backfill_priority: int = -10_000
    """Adds this number to the priority of a backfill's tasks, so that scheduled runs go first."""
    allowed_registries: list[str] = Field(default_factory=list)
    """Lists where a team's pods may pull images from, in addition to `images`, such as `registry.example/data`.

    If empty, every registry is allowed.
    """
    allowed_priority_classes: list[str] = Field(default_factory=list)
    """Lists the PriorityClasses that a team's pods may use, in addition to the cluster's default class."""
    allowed_runtime_classes: list[str] = Field(default_factory=list)
    """Lists the RuntimeClasses that a team's pods may use."""
    allowed_schedulers: list[str] = ["gke.io/optimize-utilization-scheduler"]
    """Lists the schedulers that a team's pods may use, in addition to the default one. GKE may set this one itself."""
    quota: Quantities = {"pods": 100, "requests.cpu": 32, "requests.memory": "128Gi"}
    """Sets each team's ResourceQuota. Leave room for the pods that the team's running tasks launch."""
