"""Parses one file with Airflow's own loader and the cluster's policies, in a process that is then thrown away."""

import gc
import os
import re
import sys
import time
import traceback
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, task

from podyard import settings
from podyard.authoring.timetable import IntervalTimetable
from podyard.compat import dag_loading, parse_process
from podyard.devtools.check import admission, airflow2, offline
from podyard.devtools.check.describe import describe
from podyard.devtools.check.facts import Finding, OutsideImport, Parsed
from podyard.devtools.check.templates import Renderer
from podyard.projects import import_errors
from podyard.projects.discovery import might_define_dag
from podyard.projects.project import ProjectConfig
from podyard.projects.source import Source

SLOW_SECONDS = 2.0
_ALWAYS_THERE = re.compile(r"(podyard|airflow(?!\.providers\.(?!standard)))(\.|$)")


def warm_up() -> None:
    """Do once, before the forks, what Airflow does on first use."""
    parse_process.name_invalid_dags()
    with DAG("warm_up", schedule=IntervalTimetable("UTC", ["@daily"])) as dag:
        task(task_id="python")(lambda: None)() >> BashOperator(task_id="bash", bash_command="{{ ds }}")
    with suppress(Exception):
        dag_loading.apply_policy("dag_policy", dag)
    for each in dag.tasks:
        with suppress(Exception):
            dag_loading.apply_policy("task_policy", each)
        list(Renderer(dag, Source(Path(), ""), Path()).findings(each))
    dag_loading.serialize(dag)
    dag_loading.load_file(Path(os.devnull), Path(os.devnull))
    ProjectConfig()
    settings.current()


def inspect_file(team: str, root: Path, file: Path, pod_of: tuple[str, str] | None) -> Parsed:
    offline.refuse_network()
    parsed, began = Parsed(), time.monotonic()
    dags = _load(root, file, parsed.findings)
    if (seconds := time.monotonic() - began) > SLOW_SECONDS and all(f.rule != "slow-parse" for f in parsed.findings):
        message = f"took {seconds:.1f} s to parse, and every task pays that: move work and imports into the tasks"
        parsed.findings.append(Finding(str(file), 1, "slow-parse", message, "warning"))
    for what, stack in offline.attempts:
        place = _innermost([(frame.filename, frame.lineno or 1) for frame in stack], root, str(file))
        parsed.findings.append(_look_up(place, what))

    members = (
        [name for name in zipfile.ZipFile(root / file).namelist() if name.endswith(".py")] if _zipped(file) else []
    )
    sources = {str(file / name): Source(root, str(file / name)) for name in members or [""]}
    for source in sources.values():
        parsed.findings += [*airflow2.findings(source), *_moving_start_dates(source)]
        parsed.imports += _outside_imports(source, root)
    for dag in dags:
        source = sources.get(dag.relative_fileloc or "") or Source(root, str(file))
        renderer = Renderer(dag, source, root)
        parsed.dags.append(describe(dag, team, source, renderer))
        parsed.findings += _faults(dag, source, renderer)
        if pod_of and pod_of[0] == dag.dag_id and dag.has_task(pod_of[1]):
            from podyard.devtools.check.pod import pod_for

            parsed.pods.append(pod_for(dag.get_task(pod_of[1]), team, renderer))
    return parsed


def _zipped(file: Path) -> bool:
    return file.suffix.lower() == ".zip"


def _load(root: Path, file: Path, findings: list[Finding]) -> list[DAG]:
    # Airflow skips a helper, but this call also puts the root on `sys.path` for the helper's import.
    loaded = dag_loading.load_file(root, root / file)
    if file.suffix == ".py" and not might_define_dag(str(root / file)):
        findings += _import_helper(root, file)
    findings += [_failure(text, root, str(file)) for text in loaded.errors]
    for each in loaded.warnings:
        if (origin := Path(each.filename)).is_relative_to(root):
            message = " ".join(str(each.message).split())
            findings.append(Finding(str(origin.relative_to(root)), each.lineno, "python-warning", message, "warning"))
    return loaded.dags


def _import_helper(root: Path, file: Path) -> list[Finding]:
    """Airflow passes over a module with a relative import, so make sure that it loses no DAG by that."""
    # A fork begins with no DAG that the collector can see, as the parent's objects are frozen.
    gc.disable()
    try:
        import_module(".".join(file.with_suffix("").parts).removesuffix(".__init__"))
    except BaseException:
        return [_failure(traceback.format_exc(), root, str(file))]
    made = any(issubclass(type(each), DAG) for each in gc.get_objects())
    message = "a file with a relative import cannot define a DAG: import from the top of dags/, as team.project.module"
    return [Finding(str(file), 1, "import", message)] if made else []


def _failure(text: str, root: Path, file: str) -> Finding:
    """A finding from the text that Airflow would show as the import error."""
    failure = import_errors.locate(text, root, file)
    place, cause = failure[:2], failure.cause
    if match := re.match(r"ProjectError: (.+?):(\d+): (.*)", cause):
        misplaced = match[1].endswith(".py")
        return Finding(*(place if misplaced else (match[1], int(match[2]))), "project", match[3])
    if cause.startswith("SecretAbsent"):
        return _look_up(place, "look up a secret")
    if cause.startswith("AirflowTaskTimeout"):
        return Finding(*place, "slow-parse", "parsing was still at this line when its time ran out")
    if cause.startswith("AirflowClusterPolicy"):
        return Finding(*place, "policy", cause.partition(": ")[2])
    if (match := re.search(r"No module named '(\w+)", cause)) and match[1] in _other_teams(root):
        cause += ". That is another team's folder: move the code to a folder of shared code"
    elif match and match[1] in sys.stdlib_module_names:
        cause += f". Python's own module {match[1]} hides any folder of that name"
    elif "relative import" in cause:
        cause += ". Import from the top of dags/, as team.project.module"
    return Finding(*place, "import", cause)


def _other_teams(root: Path) -> set[str]:
    return {team.name for team in settings.current().teams} - {root.name}


def _look_up(place: tuple[str, int], what: str) -> Finding:
    message = f"the file tries to {what} whenever it is parsed: do that in a task, or in a template"
    return Finding(*place, "parse-time-look-up", message)


def _innermost(frames: list[tuple[str, int]], root: Path, file: str) -> tuple[str, int]:
    own = [(name.removeprefix(f"{root}/"), line) for name, line in frames if name.startswith(f"{root}/")]
    return own[-1] if own else (file, 1)


def _moving_start_dates(source: Source) -> Iterator[Finding]:
    return (_moving(source, value.lineno) for value in source.start_dates() if source.reads_clock(value))


def _moving(source: Source, line: int) -> Finding:
    message = "start_date moves with the clock, so runs are missed and each parse is a new version: use a fixed date"
    return Finding(source.file, line, "moving-start-date", message)


def _faults(dag: DAG, source: Source, renderer: Renderer) -> Iterator[Finding]:
    line = source.line_of(dag.dag_id)
    # No date that someone typed has microseconds. This finds a clock that is read in another module.
    if dag.start_date and dag.start_date.microsecond:
        yield _moving(source, next((value.lineno for value in source.start_dates()), line))
    try:
        dag_loading.serialize(dag)
    except Exception as error:
        yield Finding(source.file, line, "import", f"Airflow cannot store {dag.dag_id}: {error.__cause__ or error}")
    for each in dag.tasks:
        yield from renderer.findings(each)
        for message in admission.refusals(each, settings.current()):
            yield Finding(source.file, source.line_of_task(each.task_id), "admission", message, "warning")
        if each.operator_name == "@task.stub":
            message = (
                f"the task {each.task_id} needs a handler in another language, and Podyard runs only Python: "
                "use an operator instead, in YAML with `uses:`"
            )
            yield Finding(source.file, source.line_of_task(each.task_id), "stub-task", message)


def _outside_imports(source: Source, root: Path) -> Iterator[OutsideImport]:
    for name, member, line in source.imports():
        module: Any = sys.modules.get(f"{name}.{member}") or sys.modules.get(name)
        origin = getattr(module, "__file__", None) or ""
        known = _ALWAYS_THERE.match(name) or name.partition(".")[0] in sys.stdlib_module_names
        if origin and not known and not Path(origin).is_relative_to(root):
            yield OutsideImport(source.file, line, module.__name__, origin)
