"""Tests the class of a plain or mapped task by name, so that no policy has to import an operator."""

from typing import Any


def is_a(task: Any, *class_names: str) -> bool:
    return any(cls.__name__ in class_names for cls in task.operator_class.__mro__)
