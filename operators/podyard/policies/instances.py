"""The `task_instance_mutation_hook`, which lowers the priority of a backfill's tasks."""

from typing import Any

from sqlalchemy import inspect

from podyard import settings


def apply(instance: Any) -> None:
    # The run id is checked because the first call has no run object. Airflow reserves this prefix for backfills.
    if not (instance.run_id or "").startswith("backfill__") or _is_lowered(instance):
        return
    instance.priority_weight = (instance.priority_weight or 0) + settings.current().policies.backfill_priority
    inspect(instance).info[__name__] = instance.priority_weight


def _is_lowered(instance: Any) -> bool:
    """Airflow calls the hook many times, and resets the weight from the task before only some of the calls.

    A weight is already lowered if it is unchanged since it was read from the database, or since this hook set it.
    """
    state = inspect(instance)
    return not state.attrs.priority_weight.history.has_changes() or state.info.get(__name__) == instance.priority_weight
