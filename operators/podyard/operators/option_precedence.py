"""Merges a loader's options from `default_args`, the `options` dict and flat arguments, by one order of precedence."""

from collections.abc import Collection, Mapping
from typing import Any

from podyard.compat.operator_arguments import enclosing_default_args
from podyard.operators.options import Fields

UNSET = ...
"""The default of an option that `__init__` names. It differs from None, which cancels an inherited value."""


def default_arguments(arguments: Mapping[str, Any]) -> Fields:
    """Returns the `default_args` that apply to a task with these arguments, merged as Airflow merges them."""
    return {name: value for level in _levels(arguments) for name, value in level.items()}


def default_options(arguments: Mapping[str, Any], names: Collection[str]) -> Fields:
    """Returns the options in `default_args`. An inner level overrides an outer one, and flat overrides nested."""
    options: Fields = {}
    outer: Fields = {}
    for level in _levels(arguments):
        # Airflow copies the outer levels into each inner one. The copies must not override the levels in between.
        own = _without_copies(level, outer)
        flat = {name: value for name, value in own.items() if name in names and not _is_for_sensors(name, value)}
        options |= {**(own.get("options") or {}), **flat}
        outer |= level
    return options


def take_own_options(arguments: Fields, names: Collection[str], injected: Collection[str] = ()) -> Fields:
    """Removes the task's own options from its arguments, and returns them.

    `injected` names the arguments that Airflow may have filled from `default_args`.
    """
    defaults = {name: value for name, value in default_arguments(arguments).items() if name in injected}
    taken = {name: arguments.pop(name) for name in list(arguments) if name in names or name == "options"}
    own = {name: value for name, value in _without_copies(taken, defaults).items() if value is not UNSET}
    nested = own.pop("options", None) or {}
    return {**nested, **own}


def _levels(arguments: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Returns the `default_args` of the DAG, of each task group and of the task, outermost first."""
    enclosing = enclosing_default_args(arguments.get("dag"), arguments.get("task_group"))
    return [*enclosing, arguments.get("default_args") or {}]


def _without_copies(values: Mapping[str, Any], originals: Mapping[str, Any]) -> Fields:
    return {name: value for name, value in values.items() if name not in originals or value is not originals[name]}


def _is_for_sensors(name: str, value: Any) -> bool:
    """Airflow's sensors read these two names from the same `default_args`, with another meaning."""
    return name == "timeout" or (name == "mode" and value in ("poke", "reschedule"))
