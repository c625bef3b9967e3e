"""Filters a task's rendered template fields before they leave its process.

Relies on `task_runner._serialize_template_field`, which prepares each field, and on its call of
`truncate_rendered_value`. Airflow has no hook that runs before it stores rendered fields.
"""

from collections.abc import Callable
from typing import Any

from airflow.sdk.execution_time import task_runner


def filter_with(hide: Callable[[Any], Any]) -> None:
    """`hide` gets each field as JSON data. It also gets a long field's text before Airflow cuts that."""
    names = vars(task_runner)
    serialize, truncate = names["_serialize_template_field"], names["truncate_rendered_value"]

    def serialize_filtered(template_field: Any, name: str) -> Any:
        return hide(serialize(template_field, name))

    def truncate_filtered(rendered: str, max_length: int) -> str:
        return str(truncate(hide(rendered), max_length))

    names.update(_serialize_template_field=serialize_filtered, truncate_rendered_value=truncate_filtered)
