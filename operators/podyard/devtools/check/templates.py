"""Renders a task's templates with a simulated run's context, to find those that would fail."""

import re
import traceback
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

import jinja2
import pendulum
from airflow.sdk import DAG

from podyard.authoring.intervals import complete_context
from podyard.authoring.pipeline import Pipeline
from podyard.compat import dag_loading
from podyard.devtools.check import offline
from podyard.devtools.check.airflow2 import CONTEXT_KEYS
from podyard.devtools.check.facts import CheckFinding
from podyard.projects.source import SourceFile
from podyard.secrets import SecretError

_KNOWN_ONLY_AT_RUN_TIME = """ti task_instance var conn inlets outlets inlet_events outlet_events triggering_asset_events
    task_state_store asset_state_store partition_key partition_date prev_start_date_success prev_end_date_success
    prev_data_interval_start_success prev_data_interval_end_success task_instance_key_str expanded_ti_count loop"""


class Placeholder:
    """A placeholder for a value that only a real run has, such as an XCom. Type errors after its use are ignored."""

    used = False

    def __getattr__(self, name: str) -> "Placeholder":
        # Jinja's sandbox asks whether a callable is marked as unsafe.
        if name.startswith("_") or name in ("unsafe_callable", "alters_data", "jinja_pass_arg"):
            raise AttributeError(name)
        return self()

    def __call__(self, *_: Any, **__: Any) -> Self:
        Placeholder.used = True
        return self

    __getitem__ = __add__ = __radd__ = __sub__ = __mul__ = __call__

    def __iter__(self) -> Iterator["Placeholder"]:
        return iter([self()])

    def __str__(self) -> str:
        Placeholder.used = True
        return "unknown"


class Renderer:
    def __init__(self, dag: DAG, source: SourceFile, root: Path) -> None:
        self.dag, self.source, self.root = dag, source, root
        self.environment = dag.get_template_env()
        dates = dict.fromkeys(["logical_date", "data_interval_start", "data_interval_end"])
        run = SimpleNamespace(**dates, run_after=pendulum.now("UTC") - timedelta(days=1))
        context: Any = {"dag": dag, "dag_run": run}
        self.has_no_dates = dag_loading.is_only_started_by_assets(dag) and not isinstance(dag, Pipeline)
        if not self.has_no_dates:
            complete_context(context)
        context |= dict.fromkeys([*_KNOWN_ONLY_AT_RUN_TIME.split(), "dag_run"], Placeholder())
        self.context = context | {
            "run_id": "check",
            "macros": dag_loading.template_macros(),
            "task_reschedule_count": 0,
        }

    def context_of(self, task: Any) -> Any:
        params = {name: Placeholder() if value is None else value for name, value in task.params.dump().items()}
        return self.context | {"task": task, "params": params}

    def value(self, task: Any, template: Any) -> str | None:
        """Returns a template's rendered text, or None if it fails or depends on the run."""
        Placeholder.used = False
        try:
            rendered = task.render_template(template, self.context_of(task), self.environment)
        except Exception:
            return None
        return rendered if isinstance(rendered, str) and not Placeholder.used else None

    def findings(self, task: Any) -> Iterator[CheckFinding]:
        context = self.context_of(task)
        for field in task.template_fields:
            for template in _strings(field_of(task, field), set()):
                is_file = template.endswith(tuple(task.template_ext))
                if is_file or "{" in template:
                    Placeholder.used, attempts = False, len(offline.attempts)
                    try:
                        # Jinja's own call, unlike Airflow's, puts the template's lines in the traceback.
                        load = self.environment.get_template if is_file else self.environment.from_string
                        load(template).render(context)
                    except Exception as error:
                        needs_real_run = (
                            Placeholder.used or isinstance(error, SecretError) or len(offline.attempts) > attempts
                        )
                        if isinstance(error, jinja2.TemplateError) or not needs_real_run:
                            message = (
                                f"{field} of the task {task.task_id} does not render: {self._error_message(error)}"
                            )
                            yield CheckFinding(*self._location(task, template, error), "template", message)

    def _error_message(self, error: Exception) -> str:
        if isinstance(error, jinja2.TemplateNotFound):
            return f"the DAG's folder has no file {error.name!r}"
        text = str(getattr(error, "message", None) or f"{type(error).__name__}: {error}")
        name = match[1] if (match := re.fullmatch(r"'(\w+)' is undefined", text)) else ""
        if name in CONTEXT_KEYS:
            return f"{name} is gone from Airflow 3: use {CONTEXT_KEYS[name]}"
        if self.has_no_dates and re.match(r"(ds|ts)(_|$)|logical_date|data_interval", name):
            return f"{text}, as an asset run of a plain DAG has no dates. make_pipeline gives it some"
        return text

    def _location(self, task: Any, template: str, error: Exception) -> tuple[str, int]:
        """Returns the file and line of the error: in the template's own file if it has one, else the task's line."""
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            file = Path(frame.filename)
            if frame.filename in ("<template>", "<unknown>"):
                # Airflow has put the file's text in the place of its name.
                files = (each for each in Path(self.dag.folder).rglob("*") if each.suffix in task.template_ext)
                file = next((each for each in files if each.read_text(errors="replace") == template), file)
            if file.is_relative_to(self.root):
                return str(file.relative_to(self.root)), frame.lineno or 1
        return self.source.file, self.source.line_of(template, task.task_id, task.task_id.rpartition(".")[2])


def field_of(task: Any, name: str) -> Any:
    """Returns a task's argument. A mapped task keeps its arguments in `partial_kwargs`."""
    return task.partial_kwargs.get(name) if task.is_mapped else getattr(task, name, None)


def _strings(value: Any, seen: set[int]) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif id(value) not in seen:
        seen.add(id(value))
        if isinstance(value, dict):
            parts = list(value.values())
        elif isinstance(value, list | tuple | set):
            parts = list(value)
        else:
            parts = [getattr(value, name, None) for name in getattr(type(value), "template_fields", ())]
        for part in parts:
            yield from _strings(part, seen)
