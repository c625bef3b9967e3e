from types import SimpleNamespace
from uuid import uuid4

import pytest
from airflow.models import import_all_models
from airflow.models.taskinstance import TaskInstance
from airflow.sdk import DAG, BaseOperator
from airflow.serialization.serialized_objects import DagSerialization
from sqlalchemy import inspect
from sqlalchemy.orm import configure_mappers
from sqlalchemy.orm.attributes import set_committed_value

from podyard import settings
from podyard.policies import instances


def stored(run_id, weight):
    """Returns a task instance as SQLAlchemy loads it from the database."""
    import_all_models()
    configure_mappers()
    instance = inspect(TaskInstance).class_manager.new_instance()
    set_committed_value(instance, "run_id", run_id)
    set_committed_value(instance, "priority_weight", weight)
    return instance


@pytest.fixture
def shift(request, monkeypatch):
    policies = SimpleNamespace(backfill_priority=request.param)
    monkeypatch.setattr(settings, "current", lambda: SimpleNamespace(policies=policies))
    return request.param


@pytest.mark.parametrize("shift", [-10_000, -1], indirect=True)
@pytest.mark.parametrize("weight", [3, 50_000, -9_000])
class TestBackfillPriority:
    def test_only_a_backfill_is_lowered_and_only_once(self, weight, shift):
        with DAG("d") as dag:
            BaseOperator(task_id="work", priority_weight=weight)
        task = DagSerialization.from_dict(DagSerialization.to_dict(dag)).get_task("work")
        backfill, scheduled = (
            TaskInstance(task, run_id=f"{kind}__2024-01-01", dag_version_id=uuid4())
            for kind in ("backfill", "scheduled")
        )
        for instance in (backfill, backfill, scheduled):
            instances.apply(instance)
        assert (backfill.priority_weight, scheduled.priority_weight) == (weight + shift, weight)
        backfill.refresh_from_task(task)
        instances.apply(backfill)
        assert backfill.priority_weight == weight + shift

    def test_a_stored_weight_is_not_lowered_again(self, weight, shift):
        instance = stored("backfill__2024-01-01", weight + shift)
        instances.apply(instance)
        assert instance.priority_weight == weight + shift

    def test_a_weight_that_airflow_resets_from_the_task_is_lowered_again(self, weight, shift):
        instance = stored("backfill__2024-01-01", weight + shift)
        for _ in range(2):
            instance.priority_weight = weight
            instances.apply(instance)
            assert instance.priority_weight == weight + shift
