import pytest
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG
from kubernetes import client as k8s

from podyard.devtools.check.admission import refusals
from podyard.settings import Settings

SETTINGS = Settings.model_validate(
    {"policies": {"allowedPriorityClasses": ["batch"]}, "placement": {"tolerations": [{"key": "CriticalAddonsOnly"}]}}
)
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"priority_class_name": "batch", "schedulername": "default-scheduler"}, None),
        ({"priority_class_name": "system-node-critical"}, "allowedPriorityClasses"),
        ({"runtime_class_name": "nvidia"}, "allowedRuntimeClasses"),
        ({"schedulername": "other"}, "allowedSchedulers"),
        ({"tolerations": [{"key": "spot"}, {"key": "CriticalAddonsOnly", "effect": "NoSchedule"}]}, None),
        ({"tolerations": [{"operator": "Exists"}]}, "every taint"),
        ({"tolerations": [k8s.V1Toleration(key=CONTROL_PLANE)]}, CONTROL_PLANE),
    ],
)
def test_a_pod_operator_is_warned_of_what_admission_refuses_whether_or_not_it_is_mapped(arguments, cause):
    with DAG("pods"):
        plain = KubernetesPodOperator(task_id="plain", image="x", **arguments)
        mapped = KubernetesPodOperator.partial(task_id="mapped", **arguments).expand(image=["x"])
    for task in (plain, mapped):
        assert [cause in message for message in refusals(task, SETTINGS)] == ([True] if cause else [])


def test_a_pod_override_is_checked_too():
    override = k8s.V1Pod(spec=k8s.V1PodSpec(containers=[], node_name="node1"))
    (message,) = refusals(EmptyOperator(task_id="own", executor_config={"pod_override": override}), SETTINGS)
    assert "the task own sets node_name='node1'" in message
