from types import SimpleNamespace

from podyard.policies import instances


def test_only_a_backfill_is_lowered_and_only_once():
    backfill = SimpleNamespace(run_id="backfill__2024-01-01", priority_weight=3)
    scheduled = SimpleNamespace(run_id="scheduled__2024-01-01", priority_weight=3)
    for instance in (backfill, backfill, scheduled):
        instances.apply(instance)
    assert (backfill.priority_weight, scheduled.priority_weight) == (-9997, 3)
