"""Folders of DAGs, the `podyard` command, and a task's context without a scheduler."""

import os
import runpy
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent
from types import SimpleNamespace

import pendulum

ROOT = Path(__file__).parents[2]


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode())
    return root


def podyard(*arguments, cwd, **environ):
    command = [Path(sys.executable).with_name("podyard"), *map(str, arguments)]
    environ = os.environ | {"XDG_CACHE_HOME": str(cwd / ".cache"), "NO_COLOR": "1", "COLUMNS": "200"} | environ
    return subprocess.run(command, cwd=cwd, env=environ, capture_output=True, text=True, timeout=280, check=False)


def run_dag_file(file):
    """Runs a DAG file, and returns its global variables."""
    return SimpleNamespace(**runpy.run_path(str(file)))


@contextmanager
def task_context(dag, *, conf=None, events=(), **fields):
    """Sets up a task's context, as Airflow's task runner does before it renders the templates."""
    from airflow.sdk.execution_time.context import set_current_context

    dates = {"logical_date": None, "data_interval_start": None, "data_interval_end": None}
    run = SimpleNamespace(**dates | {"run_after": pendulum.parse("2026-03-30T10:00Z"), "conf": conf} | fields)
    context = {"dag": dag, "dag_run": run, "triggering_asset_events": {"asset": events}}
    with set_current_context(context):
        dag.get_template_env()
        yield context
