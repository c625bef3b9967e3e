"""One view of a plain task and a mapped one, which keeps its arguments in a dictionary until it runs."""

from typing import Any


def _mapped_arguments(task: Any) -> dict[str, Any] | None:
    return getattr(task, "partial_kwargs", None)


def is_a(task: Any, *class_names: str) -> bool:
    """By name, so that no policy has to import an operator."""
    return any(cls.__name__ in class_names for cls in task.operator_class.__mro__)


def stated(task: Any, name: str) -> Any:
    """What the author gave for one of the operator's own arguments, or None."""
    arguments = _mapped_arguments(task)
    return (task._BaseOperator__init_kwargs if arguments is None else arguments).get(name)


def set_option(task: Any, name: str, value: Any) -> None:
    if (arguments := _mapped_arguments(task)) is None:
        setattr(task, name, value)
    else:
        arguments[name] = value
