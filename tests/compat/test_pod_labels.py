from types import SimpleNamespace

import pytest
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from hypothesis import example, given, settings
from hypothesis import strategies as st

from podyard.compat import pod_labels
from tests.k8s.fakes import LABEL_VALUE


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("aZ9_.-~:+売上é", min_size=1, max_size=250))
@example("売上")
def test_every_id_gives_a_valid_label_value_and_a_valid_one_is_unchanged(name):
    value, stock = pod_labels.label_value(name), pod_labels._stock_label_value(name)
    assert LABEL_VALUE.fullmatch(value)
    assert value == stock or not LABEL_VALUE.fullmatch(stock)


@pytest.mark.parametrize("name", ["売上", "_"])
def test_the_stock_operator_selects_its_pod_with_the_mended_values(name):
    pod_labels.install()
    context = {"ti": SimpleNamespace(dag_id=name, task_id=name, map_index=-1), "run_id": "~", "dag": None}
    selector = KubernetesPodOperator(task_id=name)._build_find_pod_label_selector(context)
    assert f"dag_id={pod_labels.label_value(name)}," in selector
    assert "=-" not in selector
