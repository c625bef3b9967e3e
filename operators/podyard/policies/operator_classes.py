from typing import Any


def is_a(task: Any, *class_names: str) -> bool:
    """Compares class names, so that no policy has to import an operator. Works for mapped tasks too."""
    return any(cls.__name__ in class_names for cls in task.operator_class.__mro__)
