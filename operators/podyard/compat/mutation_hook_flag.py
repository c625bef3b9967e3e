"""Makes Airflow call `task_instance_mutation_hook` when it creates a run's task instances.

Relies on the hook's `is_noop` attribute. While it is true, Airflow inserts task instances in bulk and skips the hook.
Airflow clears it only if an `airflow_local_settings.py` exists, and not for a hook from the `airflow.policy` entry
point.
"""


def install() -> None:
    from airflow import settings

    settings.task_instance_mutation_hook.is_noop = False  # type: ignore[attr-defined]
