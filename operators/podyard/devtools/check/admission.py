"""Warns of a task whose pod the chart's admission policies would refuse.

These are warnings, because the cluster also allows its default PriorityClass and what `patches` sets.
"""

from collections.abc import Iterator
from typing import Any

from podyard.compat.operator_arguments import get_argument
from podyard.policies.operator_classes import is_a
from podyard.settings import Settings
from podyard.settings.shared_rules import DEFAULT_TOLERATIONS, RESERVED_TOLERATIONS


def refusals(task: Any, settings: Settings) -> Iterator[str]:
    """Yields a message for each field that the author has set and that the chart's values do not allow."""
    policies = settings.policies
    names = {
        "priority_class_name": (policies.allowed_priority_classes, "policies.allowedPriorityClasses does not list it"),
        "runtime_class_name": (policies.allowed_runtime_classes, "policies.allowedRuntimeClasses does not list it"),
        "scheduler_name": (
            ["default-scheduler", *policies.allowed_schedulers],
            "policies.allowedSchedulers does not list it",
        ),
        "node_name": ([], "a pod may not name its node: use a node selector"),
    }
    configured = [each for size in settings.tasks.sizes.values() for each in size.tolerations]
    configured += settings.placement.tolerations
    allowed_tolerations = (*DEFAULT_TOLERATIONS, *map(_toleration_text, configured))
    for spec in _specs(task):
        for field, (allowed, reason) in names.items():
            if (name := _field(spec, field)) and name not in allowed and "{{" not in str(name):
                yield f"the task {task.task_id} sets {field}={name!r}, which admission refuses because {reason}"
        tolerations = _field(spec, "tolerations")
        for toleration in tolerations if isinstance(tolerations, list) else []:
            text = _toleration_text(toleration)
            if text.startswith(tuple(RESERVED_TOLERATIONS)) and not text.startswith(allowed_tolerations):
                yield (
                    f"the task {task.task_id} tolerates {_field(toleration, 'key') or 'every taint'}, which admission "
                    "refuses unless `placement` or `tasks.sizes` has that toleration"
                )


def _specs(task: Any) -> Iterator[Any]:
    """Yields the parts of pod specs that the author gave, as models or as dicts. A part may be None."""
    yield _field(_field(task.executor_config, "pod_override"), "spec")
    if is_a(task, "KubernetesPodOperator"):
        yield _field(get_argument(task, "full_pod_spec"), "spec")
        arguments = {
            name: get_argument(task, name) for name in ("priority_class_name", "runtime_class_name", "tolerations")
        }
        yield arguments | {"scheduler_name": get_argument(task, "schedulername")}


def _field(model: Any, name: str) -> Any:
    return model.get(name) if isinstance(model, dict) else getattr(model, name, None)


def _toleration_text(toleration: Any) -> str:
    return f"{_field(toleration, 'key') or ''}:{_field(toleration, 'effect') or ''}"
