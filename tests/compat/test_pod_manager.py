import inspect
from unittest.mock import Mock

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.providers.cncf.kubernetes.utils.pod_manager import PodManager

from podyard.compat import pod_manager
from podyard.compat.pod_manager import WatchingPodManager


def methods(cls):
    return {name: method for name, method in vars(cls).items() if callable(method) and name != "__init__"}


def test_the_stock_pod_manager_sleeps_only_in_the_known_methods():
    assert {name for name, method in methods(PodManager).items() if "sleep(" in inspect.getsource(method)} == {
        "await_container_completion",
        "await_pod_completion",
        # It sleeps only while `container_is_running`.
        "fetch_container_logs",
        # These are left alone. The first runs beside `await_pod_start`, and most pods need neither of the others.
        "watch_pod_events",
        "await_xcom_sidecar_container_start",
        "_await_init_container_start",
    }


def test_each_override_has_a_stock_method_with_the_same_leading_parameters():
    for name, method in methods(WatchingPodManager).items():
        ours = [each for each in inspect.signature(method).parameters if each not in ("args", "kwargs")]
        stock = getattr(PodManager, name)
        assert list(inspect.signature(stock).parameters)[: len(ours)] == ours
        assert inspect.iscoroutinefunction(stock) == inspect.iscoroutinefunction(method)


def test_only_the_stock_pod_manager_is_replaced():
    stock, custom = (KubernetesPodOperator(task_id=name) for name in ("stock", "custom"))
    stock.client, custom.pod_manager = Mock(), (own := Mock())
    for operator in (stock, custom):
        pod_manager.install(operator, watcher=Mock())
    assert (type(stock.pod_manager), custom.pod_manager) == (WatchingPodManager, own)
