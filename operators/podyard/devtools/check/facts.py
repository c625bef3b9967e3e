"""The results of `podyard check`. The parsing processes send them back pickled, so they hold only plain data."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True, order=True)
class CheckFinding:
    file: str
    """Relative to the `dags/` folder."""
    line: int
    rule: str
    message: str
    severity: Literal["error", "warning"] = "error"


@dataclass(frozen=True)
class Reference:
    """A task that triggers another DAG, or waits for it."""

    kind: Literal["trigger", "sensor"]
    task_id: str
    line: int
    dag_id: str
    targets: tuple[str, ...] = ()
    """The tasks or the task group that a sensor waits for. If empty, it waits for the whole run."""
    same_run: bool = True
    """False if the sensor looks at a run with another date."""


@dataclass(frozen=True)
class AssetUse:
    name: str | None
    uri: str | None
    line: int
    teams: tuple[str, ...] | None
    """The other teams that may consume a produced asset, or produce a consumed one. None allows every team."""
    task_id: str = ""


@dataclass
class DagFacts:
    dag_id: str
    team: str
    file: str
    line: int
    tags: list[str]
    downstream: dict[str, list[str]]
    """Maps each task to its downstream tasks."""
    groups: dict[str, list[str]]
    pools: dict[str, int]
    """Maps each pool in use to a line that names it."""
    references: list[Reference]
    linking_tasks: list[str]
    """The tasks that trigger or wait for a DAG, even if that DAG's id is known only at run time."""
    produces: list[AssetUse]
    started_by: list[AssetUse]


@dataclass(frozen=True)
class OutsideImport:
    """A top-level import of a module that is not in the standard library, in Podyard or in `dags/`."""

    file: str
    line: int
    module: str
    origin: str


@dataclass
class ParseResult:
    """The result of parsing one file."""

    findings: list[CheckFinding] = field(default_factory=list)
    dags: list[DagFacts] = field(default_factory=list)
    imports: list[OutsideImport] = field(default_factory=list)
    pods: list[dict[str, Any]] = field(default_factory=list)
