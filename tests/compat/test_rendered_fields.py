from types import SimpleNamespace

import pytest
from airflow.sdk.execution_time import task_runner

from podyard.compat import rendered_fields


@pytest.fixture
def rendered(monkeypatch):
    for name in ("_serialize_template_field", "truncate_rendered_value"):
        monkeypatch.setattr(task_runner, name, getattr(task_runner, name))
    rendered_fields.filter_with(lambda field: str(field).replace("<" + "s" * 5000 + ">", "***").replace("k9", "***"))
    return lambda value: task_runner._serialize_rendered_fields(SimpleNamespace(template_fields=["sql"], sql=value))


def test_a_field_is_filtered_before_airflow_sends_it(rendered):
    assert rendered("echo k9") == {"sql": "echo ***"}


def test_a_long_field_is_filtered_before_airflow_cuts_it(rendered):
    assert "sss" not in rendered("<" + "s" * 5000 + ">")["sql"]
