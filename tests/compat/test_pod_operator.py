from types import SimpleNamespace
from unittest.mock import Mock

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from kubernetes.client import ApiException, V1Pod

from podyard.compat.pod_operator import log_pod_events, normalize_pod_name


def test_a_name_is_made_valid_for_kubernetes():
    assert [normalize_pod_name(name) for name in ("Daily_Load.v2", None)] == ["daily-load-v2", None]


def test_a_pods_events_are_logged_and_a_failure_to_read_them_is_not_raised(monkeypatch):
    event = SimpleNamespace(type="Warning", reason="BackOff", message="The image is missing.")
    monkeypatch.setattr(KubernetesPodOperator, "log", log := Mock())
    operator = KubernetesPodOperator(task_id="work")
    operator.pod_manager = Mock(read_pod_events=Mock(side_effect=[SimpleNamespace(items=[event]), ApiException(500)]))
    log_pod_events(operator, V1Pod())
    log_pod_events(operator, V1Pod())
    assert [call.args[1:] for call in log.warning.call_args_list] == [("BackOff", "The image is missing.")]
