"""What `check` learns. The parsing processes send these back, so they hold plain data only."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True, order=True)
class Finding:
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
    """The tasks or the task group waited for; none means the whole run."""
    same_run: bool = True
    """False if the sensor looks at a run with another date."""


@dataclass(frozen=True)
class AssetUse:
    name: str | None
    uri: str | None
    line: int
    teams: tuple[str, ...] | None
    """The other teams that may be at the far end; None means any."""
    task_id: str = ""


@dataclass
class DagFacts:
    dag_id: str
    team: str
    file: str
    line: int
    tags: list[str]
    downstream: dict[str, list[str]]
    """Each task, and those that follow it."""
    groups: dict[str, list[str]]
    pools: dict[str, int]
    """Each pool in use, and a line that names it."""
    references: list[Reference]
    linking_tasks: list[str]
    """Those that trigger or await a DAG, also one that only the run can name."""
    produces: list[AssetUse]
    started_by: list[AssetUse]


@dataclass(frozen=True)
class OutsideImport:
    """A top-level import of something that is neither Python's, Podyard's nor in `dags/`."""

    file: str
    line: int
    module: str
    origin: str


@dataclass
class Parsed:
    """What came of one file."""

    findings: list[Finding] = field(default_factory=list)
    dags: list[DagFacts] = field(default_factory=list)
    imports: list[OutsideImport] = field(default_factory=list)
    pods: list[dict[str, Any]] = field(default_factory=list)
