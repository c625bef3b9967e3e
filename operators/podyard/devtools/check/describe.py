"""Extracts from a DAG the facts that link it to other DAGs: its triggers, sensors and assets."""

from collections.abc import Iterator
from typing import Any

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, Asset

from podyard.devtools.check.facts import AssetUse, DagFacts, Reference
from podyard.devtools.check.templates import Renderer, field_of
from podyard.projects.source import SourceFile

_LINKING_OPERATORS = (TriggerDagRunOperator, ExternalTaskSensor)


def describe(dag: DAG, team: str, source: SourceFile, renderer: Renderer) -> DagFacts:
    line = source.line_of(dag.dag_id, dag.dag_id.rpartition("__")[2] if dag.dag_id.count("__") > 1 else "")
    groups = {name: [task.task_id for task in group.iter_tasks()] for name, group in dag.task_group_dict.items()}
    return DagFacts(
        dag_id=dag.dag_id,
        team=team,
        file=source.file,
        line=line,
        tags=sorted(dag.tags),
        downstream={task.task_id: sorted(task.downstream_task_ids) for task in dag.tasks},
        groups=groups,
        pools={task.pool: source.line_of(task.pool) for task in dag.tasks},
        references=[each for task in dag.tasks for each in _references(task, source, renderer)],
        linking_tasks=[task.task_id for task in dag.tasks if issubclass(task.operator_class, _LINKING_OPERATORS)],
        produces=[each for task in dag.tasks for each in _outlets(task, source)],
        started_by=list(_conditions(getattr(dag.timetable, "asset_condition", None), line)),
    )


def _references(task: Any, source: SourceFile, renderer: Renderer) -> Iterator[Reference]:
    def text(field: str) -> str | None:
        value = field_of(task, field)
        return renderer.value(task, value) if isinstance(value, str) else None

    if issubclass(task.operator_class, TriggerDagRunOperator) and (dag_id := text("trigger_dag_id")):
        yield Reference("trigger", task.task_id, source.line_of_task(task.task_id), dag_id)
    elif issubclass(task.operator_class, ExternalTaskSensor) and (dag_id := text("external_dag_id")):
        listed = field_of(task, "external_task_ids")
        tasks = [renderer.value(task, each) for each in listed] if isinstance(listed, list | tuple | set) else []
        targets = dict.fromkeys(filter(None, [*tasks, text("external_task_id"), text("external_task_group_id")]))
        same_run = not (field_of(task, "execution_delta") or field_of(task, "execution_date_fn"))
        yield Reference("sensor", task.task_id, source.line_of_task(task.task_id), dag_id, tuple(targets), same_run)


def _outlets(task: Any, source: SourceFile) -> Iterator[AssetUse]:
    for outlet in task.outlets:
        if name := getattr(outlet, "name", None) or getattr(outlet, "uri", None):
            teams = outlet.access_control.consumer_teams if isinstance(outlet, Asset) else None
            line, allowed = source.line_of_task(task.task_id), None if teams is None else tuple(teams)
            yield AssetUse(name, getattr(outlet, "uri", None), line, allowed, task.task_id)


def _conditions(condition: Any, line: int) -> Iterator[AssetUse]:
    for part in getattr(condition, "objects", ()):
        yield from _conditions(part, line)
    name, uri = getattr(condition, "name", None), getattr(condition, "uri", None)
    if name or uri:
        teams = condition.access_control.producer_teams if isinstance(condition, Asset) else []
        yield AssetUse(name, uri, line, tuple(teams))
