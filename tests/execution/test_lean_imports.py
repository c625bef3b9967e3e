import os
import subprocess
import sys

SCRIPT = """
import sys
from podyard.execution.lean_imports import import_airflow

import_airflow()
print([name for name in ("libcst", "rich", "airflow.serialization.serialized_objects") if name in sys.modules])

from airflow.sdk.definitions._internal.decorators import remove_task_decorator
print(remove_task_decorator("@task.virtualenv()\\ndef work(): pass", "@task.virtualenv"))

import libcst, rich.console
from airflow.serialization.serialized_objects import LazyDeserializedDAG
print(libcst.CSTTransformer.__name__, LazyDeserializedDAG.__name__)
"""


def test_a_task_pod_starts_without_the_large_modules_and_gets_the_real_ones_when_it_needs_them(tmp_path):
    environment = os.environ | {"AIRFLOW_HOME": str(tmp_path)}
    said = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True)
    assert said.stdout.splitlines() == ["[]", "def work(): pass", "CSTTransformer LazyDeserializedDAG"], said.stderr
