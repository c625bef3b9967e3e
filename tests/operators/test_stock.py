import pytest
from kubernetes.client import V1Pod

from podyard.operators.stock_operator import PodWatcher

ENDED, FAILED, RUNNING = {"terminated": {"exitCode": 0}}, {"terminated": {"exitCode": 1}}, {"running": {}}


def pod(*states, metadata=(), spec=(), status=()):
    same = {"image": "x", "imageID": "x", "ready": False, "restartCount": 0}
    statuses = [same | {"name": f"c{n}", "state": state} for n, state in enumerate(states)]
    return V1Pod.from_dict(
        {
            "metadata": {"name": "work", "namespace": "sales", **dict(metadata)},
            "spec": {"restartPolicy": "Never", "containers": [{"name": "c0"}], **dict(spec)},
            "status": {"phase": "Running", "containerStatuses": statuses, **dict(status)},
        }
    )


@pytest.mark.parametrize(
    ("state", "phase"),
    [
        (pod(ENDED), "Succeeded"),
        (pod(ENDED, status={"phase": "Pending"}), "Succeeded"),
        (pod(), "Running"),
        (pod(FAILED), "Running"),
        (pod(ENDED, RUNNING), "Running"),
        (pod(ENDED, spec={"restartPolicy": "Always"}), "Running"),
        (pod(ENDED, spec={"containers": [{"name": "c0", "restartPolicy": "Always"}]}), "Running"),
        (pod(ENDED, metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"}), "Running"),
        (pod(ENDED, status={"conditions": [{"type": "DisruptionTarget", "status": "True"}]}), "Running"),
        (pod(ENDED, status={"phase": "Failed"}), "Failed"),
    ],
)
def test_a_pod_has_succeeded_ahead_of_its_phase_only_if_nothing_else_can_come_of_it(state, phase):
    assert PodWatcher(client=None).read(state, lambda _: state).status.phase == phase
