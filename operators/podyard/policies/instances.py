from typing import Any

from podyard import settings


def apply(instance: Any) -> None:
    """Put a backfill's tasks behind those of other runs."""
    # By the id, because the first call has no run. Airflow keeps this prefix for backfills.
    if not (instance.run_id or "").startswith("backfill__"):
        return
    shift = settings.current().policies.backfill_priority
    # Airflow may call again with the weight that this has already shifted.
    weight = instance.priority_weight or 0
    if abs(weight - shift) > abs(weight):
        instance.priority_weight = weight + shift
