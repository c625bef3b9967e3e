from functools import partial

import pytest
from kubernetes.client import V1Pod

from podyard.k8s import autoscaler, wait_deadline
from podyard.k8s.pod_diagnosis import why_waiting
from podyard.k8s.wait_deadline import PodError, WaitDeadline
from tests.k8s.fakes import FITS_NOWHERE, NO_ROOM, Clock, Kubernetes, container_in, refusal, unschedulable


@pytest.fixture
def wait_out(monkeypatch):
    """Checks a pod every five seconds. Returns when it was given up, the error and the warnings."""
    clock = Clock(monkeypatch, wait_deadline)

    def wait_out(status, kubernetes=None, **spec):
        metadata = {"uid": "own", "namespace": "sales"}
        pod = V1Pod.from_dict({"metadata": metadata, "spec": {"containers": [], **spec}, "status": status})
        warnings = []
        deadline = WaitDeadline(warnings.append, 3600, "the_setting")
        with pytest.raises(PodError) as error:
            while True:
                deadline.check(why_waiting(pod), partial(autoscaler.may_get_node, kubernetes or Kubernetes(), pod))
                clock.sleep(5)
        return clock.now, error.value, warnings

    return wait_out


@pytest.mark.parametrize(
    ("status", "seconds", "words"),
    [
        (container_in({"waiting": {"reason": "ErrImagePull", "message": "not found"}}), 0, "cannot be pulled"),
        (container_in({"waiting": {"reason": "ErrImagePull", "message": "timeout"}}), 40, "Gave up after 40 s."),
        (unschedulable(FITS_NOWHERE), 40, "No node of the cluster can run the pod"),
        (unschedulable(NO_ROOM), 3600, "Gave up after 60 minutes. `the_setting` sets how long to wait."),
        ({"phase": "Pending"}, 3600, "The pod has not started."),
    ],
)
def test_only_a_pod_that_can_still_start_gets_the_long_wait(wait_out, status, seconds, words):
    waited, error, _ = wait_out(status)
    assert (waited, error.non_retryable) == (seconds, seconds == 0)
    assert words in str(error)


def test_a_gated_pod_waits_the_hour_with_a_notice_each_minute(wait_out):
    waited, _, warnings = wait_out({"phase": "Pending"}, schedulingGates=[{"name": "example.com/queue"}])
    assert (waited, len(warnings), len(set(warnings))) == (3600, 60, 1)
    assert "example.com/queue. Waiting for at most 60 minutes" in warnings[0]


@pytest.mark.parametrize(
    ("events", "seconds"),
    [
        ([("own", "TriggeredScaleUp")], 3600),
        ([("own", "Nominated")], 3600),
        ([("own", "TriggeredScaleUp"), ("own", "NotTriggerScaleUp", "1 Insufficient cpu")], 3600),
        ([("other", "TriggeredScaleUp"), ("own", "FailedScheduling", "", "default-scheduler")], 3600),
        ([("other", "Nominated")], 3600),
        ([("own", "NotTriggerScaleUp", "1 max node group size reached")], 3600),
        ([("own", "NotTriggerScaleUp", "1 in backoff after failed scale-up")], 3600),
        ([("other", "TriggeredScaleUp"), ("own", "NotTriggerScaleUp", "1 Insufficient cpu")], 40),
        ([("other", "Nominated"), ("own", "FailedScheduling", "incompatible requirements", "karpenter")], 40),
    ],
)
def test_a_pod_that_no_node_can_run_waits_while_an_autoscaler_may_add_one(wait_out, events, seconds):
    kubernetes = Kubernetes()
    for event in events:
        kubernetes.add_event(*event)
    assert wait_out(unschedulable(FITS_NOWHERE), kubernetes)[0] == seconds


@pytest.mark.parametrize(("status", "seconds"), [(503, 3600), (403, 40)])
def test_a_pod_is_not_given_up_while_its_events_are_unavailable(wait_out, status, seconds):
    kubernetes = Kubernetes()
    kubernetes.errors["events"] = refusal(status, "no events")
    assert wait_out(unschedulable(FITS_NOWHERE), kubernetes)[0] == seconds
