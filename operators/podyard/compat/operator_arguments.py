"""Reads and sets an operator's arguments, for plain and mapped tasks alike.

Relies on `BaseOperator.__init_kwargs` and `MappedOperator.partial_kwargs`. An operator's attributes do not tell a
default from a value that the author gave, and a mapped task has no attributes for its operator's own arguments.

Also relies on `DagContext` and `TaskGroupContext`. Airflow gives `partial` no `default_args`, and gives `__init__` only
their merged result.
"""

from collections.abc import Mapping
from typing import Any


def get_argument(task: Any, name: str) -> Any:
    """The value that the author gave for one of the operator's arguments, or None."""
    arguments = _mapped_arguments(task)
    return (task._BaseOperator__init_kwargs if arguments is None else arguments).get(name)


def set_argument(task: Any, name: str, value: Any) -> None:
    if (arguments := _mapped_arguments(task)) is None:
        setattr(task, name, value)
    else:
        arguments[name] = value


def enclosing_default_args(dag: Any = None, group: Any = None) -> list[Mapping[str, Any]]:
    """Returns the `default_args` of the DAG and of each task group around a new task, outermost first."""
    from airflow.sdk.definitions._internal.contextmanager import DagContext, TaskGroupContext

    if not (dag := dag or DagContext.get_current()):
        return []
    group = group or TaskGroupContext.get_current(dag)
    of_groups: list[Mapping[str, Any]] = []
    while group:
        of_groups.insert(0, group.default_args or {})
        group = group.parent_group
    return [dag.default_args, *of_groups]


def _mapped_arguments(task: Any) -> dict[str, Any] | None:
    return getattr(task, "partial_kwargs", None)
