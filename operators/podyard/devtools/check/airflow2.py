"""Finds Airflow 2 idioms and names their replacements. It reads a file's text, so all are reported at once."""

import ast
import re
from collections.abc import Iterator

from podyard.devtools.check.facts import CheckFinding
from podyard.projects.source import SourceFile, last_name

_STANDARD = "airflow.providers.standard"
_SQL = "SQLExecuteQueryOperator from airflow.providers.common.sql.operators.sql"
_IMPORTS = {
    r"airflow\.(datasets|Dataset)\b": "Asset from airflow.sdk",
    r"airflow\.contrib\b": "the operator's provider package, under airflow.providers",
    r"airflow\..*(subdag|SubDagOperator)": "TaskGroup from airflow.sdk",
    r"airflow\..*days_ago": "a fixed start_date, such as pendulum.datetime(2025, 1, 1)",
    r"airflow\..*\b(PostgresOperator|MySqlOperator|SqliteOperator|MsSqlOperator)$": _SQL,
    r"airflow\.utils\.log\.secrets_masker": "mask_secret from airflow.sdk.log",
    r"airflow\.operators\.dummy": f"EmptyOperator from {_STANDARD}.operators.empty",
    r"airflow\.operators\.python_operator": f"{_STANDARD}.operators.python",
    r"airflow\.operators\.bash_operator": f"{_STANDARD}.operators.bash",
    r"airflow\.operators\.dagrun_operator": f"{_STANDARD}.operators.trigger_dagrun",
    r"airflow\.operators\.email_operator": "airflow.providers.smtp.operators.smtp",
    r"airflow\.sensors\.external_task_sensor": f"{_STANDARD}.sensors.external_task",
    r"airflow\.(utils\.session|settings\.Session)\b": "the task's context or the REST API: a task has no database",
    r"airflow\.hooks\.base_hook": "BaseHook from airflow.sdk",
    r"airflow\.utils\.decorators\.apply_defaults": "nothing: operators apply their defaults themselves",
    r"airflow\..*\.kubernetes_pod(_operator)?\b": "PodOperator from podyard.operators",
}
_ANY_TASK = r"task|\w*Operator|\w*Sensor"
_ANY_DAG = "DAG|dag|make_pipeline"
# Maps an argument to the calls that no longer take it, and to its replacement.
_ARGUMENTS = {
    "schedule_interval": (_ANY_DAG, "schedule="),
    "timetable": (_ANY_DAG, "schedule="),
    "concurrency": (_ANY_DAG, "max_active_tasks="),
    "sla_miss_callback": (_ANY_DAG, "deadline=DeadlineAlert(...) from airflow.sdk"),
    "sla": (_ANY_TASK, "deadline=DeadlineAlert(...) from airflow.sdk, on the DAG"),
    "provide_context": (_ANY_TASK, "nothing: a function gets the context keys that it names"),
    "task_concurrency": (_ANY_TASK, "max_active_tis_per_dag="),
    "execution_date": ("TriggerDagRunOperator", "logical_date="),
}
CONTEXT_KEYS = {
    "execution_date": "logical_date",
    "next_execution_date": "data_interval_end",
    "next_ds": "data_interval_end | ds",
    "next_ds_nodash": "data_interval_end | ds_nodash",
    "prev_execution_date": "prev_data_interval_start_success",
    "prev_ds": "prev_data_interval_start_success | ds",
    "yesterday_ds": "macros.ds_add(ds, -1)",
    "tomorrow_ds": "macros.ds_add(ds, 1)",
    "triggering_dataset_events": "triggering_asset_events",
}


def findings(source: SourceFile) -> Iterator[CheckFinding]:
    for line, old, new in _idioms(source):
        yield CheckFinding(source.file, line, "airflow-2", f"{old} is gone from Airflow 3: use {new}")
    for line in _empty_intervals(source):
        message = (
            "in Airflow 3 this schedule gives data_interval_start = data_interval_end, so a query of the interval "
            "finds nothing: use make_pipeline, or CronDataIntervalTimetable from airflow.sdk"
        )
        yield CheckFinding(source.file, line, "empty-interval", message, "warning")


def _empty_intervals(source: SourceFile) -> Iterator[int]:
    words = (getattr(node, field, None) for node in source.nodes for field in ("value", "arg", "attr"))
    if any(isinstance(word, str) and "data_interval_start" in word for word in words):
        calls = (node for node in source.nodes if isinstance(node, ast.Call))
        for dag in (call for call in calls if last_name(call.func) in ("DAG", "dag")):
            for keyword in dag.keywords:
                match keyword:
                    case ast.keyword("schedule", ast.Constant(str(cron))) if cron not in ("@once", "@continuous"):
                        yield keyword.lineno
                    case ast.keyword("schedule", ast.Call(function)) if last_name(function) == "timedelta":
                        yield keyword.lineno


def _idioms(source: SourceFile) -> Iterator[tuple[int, str, str]]:
    imports = [
        (node.lineno, f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name)
        for node in source.nodes
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    ]
    for line, name in imports:
        if name.startswith("airflow") and (new := next((v for k, v in _IMPORTS.items() if re.match(k, name)), None)):
            yield line, name, new
    for node in source.nodes:
        match node:
            case ast.Subscript(ast.Name("context" | "kwargs" | "ctx"), ast.Constant(str(key)), ast.Load()) if (
                key in CONTEXT_KEYS
            ):
                yield node.lineno, f"the context's {key}", CONTEXT_KEYS[key].partition(" |")[0]
    sdk_variable = any(name == "airflow.sdk.Variable" for _, name in imports)
    for call in (node for node in source.nodes if isinstance(node, ast.Call)):
        for argument in (keyword.arg for keyword in call.keywords):
            if argument in _ARGUMENTS and re.fullmatch(_ARGUMENTS[argument][0], last_name(call.func)):
                yield call.lineno, f"{argument}=", _ARGUMENTS[argument][1]
            elif argument == "default_var" and sdk_variable:
                yield call.lineno, "default_var=", "default="
