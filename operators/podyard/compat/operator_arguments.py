"""Reads and sets an operator's arguments, for plain and mapped tasks alike.

Relies on `BaseOperator.__init_kwargs` and `MappedOperator.partial_kwargs`. An operator's attributes do not tell a
default from a value that the author gave, and a mapped task has no attributes for its operator's own arguments.
"""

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


def _mapped_arguments(task: Any) -> dict[str, Any] | None:
    return getattr(task, "partial_kwargs", None)
