"""`podyard check`: parse every DAG as the cluster would, with no cluster, database or network.

One process imports Airflow and forks for each file (`parser`), so no file can harm or help another. This process
imports no Airflow, and judges what lies between the files.
"""

import pickle
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from podyard.devtools.check import base_image, links
from podyard.devtools.check.facts import DagFacts, Finding, Parsed
from podyard.devtools.workspace import UsageError, Workspace, python_running, settings_for, workspace
from podyard.projects.build import Builder
from podyard.settings import SETTINGS_VARIABLE

DEFAULT_TIMEOUT = 30.0


@dataclass(frozen=True)
class Report:
    root: Path
    findings: list[Finding]
    dags: list[DagFacts]
    files: int
    pods: list[dict[str, Any]]

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    def lines(self) -> list[str]:
        return [f"{self.root / f.file}:{f.line}: {f.severity}: {f.message} [{f.rule}]" for f in self.findings]


def check(
    dags: Path,
    values: Sequence[Path] = (),
    environment: str | None = None,
    *,
    timeout: float = DEFAULT_TIMEOUT,
    pod_of: tuple[str, str] | None = None,
) -> Report:
    settings = settings_for(dags, values, environment)
    with workspace(dags, settings) as space:
        parsed = parse(space, timeout=timeout, pod_of=pod_of)
    facts = sorted((dag for file in parsed for dag in file.dags), key=lambda dag: (dag.dag_id, dag.file))
    unknown = Builder(dags, settings).unknown_teams()
    findings = {
        *(Finding(p.path, p.line, "project", p.message) for p in space.problems if p not in unknown),
        *(Finding(p.path, 1, "unknown-team", p.message) for p in unknown),
        *(finding for file in parsed for finding in file.findings),
        *base_image.findings([each for file in parsed for each in file.imports], dags, settings),
        *links.findings(facts, settings, teams_are_known=bool(values)),
    }
    # A fault that has its own rule also breaks the import; say it once.
    explained = {(f.file, f.line) for f in findings if f.rule != "import" and f.severity == "error"}
    kept = sorted(f for f in findings if f.rule != "import" or (f.file, f.line) not in explained)
    return Report(dags, kept, facts, len(parsed), [pod for file in parsed for pod in file.pods])


def parse(space: Workspace, *, timeout: float = DEFAULT_TIMEOUT, **options: Any) -> list[Parsed]:
    """Have `parser.parse_all` run in a process whose Airflow is set up for the workspace."""
    exchange = space.folder / "exchange"
    bundles = {team.name: space.bundle(team.name) for team in space.settings.teams}
    exchange.write_bytes(pickle.dumps({"bundles": bundles, "timeout": timeout, **options}))
    secret = ("AIRFLOW_CONN_", "AIRFLOW_VAR_")
    environ = {name: value for name, value in space.environ().items() if not name.startswith(secret)} | {
        SETTINGS_VARIABLE: space.settings.model_dump_json(exclude={"secrets"}),
        "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": str(timeout),
        "AIRFLOW__CORE__DAGBAG_IMPORT_ERROR_TRACEBACK_DEPTH": "200",
        "AIRFLOW__SECRETS__BACKEND": f"{__name__}.offline.NoStore",
    }
    command = [*python_running(f"{__name__}.parser"), str(exchange)]
    done = subprocess.run(command, env=environ, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        raise UsageError(f"Airflow did not start; is podyard[airflow] installed?\n{done.stderr[-3000:]}")
    parsed: list[Parsed] = pickle.loads(exchange.read_bytes())
    return parsed
