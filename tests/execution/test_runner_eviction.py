import json
from types import SimpleNamespace

import httpx
import pytest

from podyard.execution import runner_eviction
from podyard.execution.runner_eviction import IDLE_SECONDS, RETRY_SECONDS, EvictionGuard
from podyard.k8s import in_cluster
from podyard.k8s.eviction import DO_NOT_EVICT


@pytest.fixture
def update(monkeypatch):
    """Updates a guard at a given time. Returns what its request asked for, or None if it sent none."""
    guard = EvictionGuard("podyard-sales")

    def update(now, is_busy, status=200):
        sent = []

        def answer(request):
            sent.append("protect" if json.loads(request.content)["metadata"]["annotations"] == DO_NOT_EVICT else "free")
            return httpx.Response(status)

        transport = httpx.MockTransport(answer)
        monkeypatch.setattr(in_cluster, "connect", lambda: httpx.Client(base_url="http://k8s", transport=transport))
        monkeypatch.setattr(runner_eviction, "time", SimpleNamespace(monotonic=lambda: now))
        guard.update(is_busy)
        return sent[0] if sent else None

    return update


def test_a_pod_is_reset_at_the_start_and_changed_only_twice_for_a_chain_of_tasks(update):
    steps = [(0, False), (1, True), (2, False), (3, True), (2 + IDLE_SECONDS, False), (3 + IDLE_SECONDS, False)]
    assert [update(*step) for step in steps] == ["free", "protect", None, None, None, "free"]


def test_a_failed_request_is_repeated_after_a_pause(update):
    assert update(0, True, status=500) == "protect"
    assert [update(now, True) for now in (1, RETRY_SECONDS, RETRY_SECONDS + 1)] == [None, "protect", None]


def test_a_failed_request_may_have_changed_the_pod(update):
    assert [update(0, False), update(1, True, status=504), update(1 + IDLE_SECONDS, False)][-1] == "free"
