import json
from pathlib import Path

import pytest
import yaml
from airflow.models import Pool

from podyard.compat.task_imports import POOL_NAMING

CHART_OPTIONS = Path(__file__).parents[2] / "charts/podyard/files/airflow.yaml"
TEAM = "data_engineering"
START = """
import sys
from podyard.compat.task_imports import import_airflow

import_airflow()
"""
USES = {
    "the imports of an ordinary task": (
        """
from airflow.sdk import DAG, task
import podyard.execution.dag_bundle, podyard.monitoring.listener, podyard.policies.tasks, podyard.secrets.backend
with DAG("daily"):
    task(task_id="work")(lambda: None)()
large = "airflow.models colorama fsspec jsonschema libcst pathspec pygments rich sqlalchemy tabulate"
print([name for name in large.split() if name in sys.modules])
""",
        "[]",
    ),
    "a virtualenv task's source": (
        """
from airflow.sdk.definitions._internal.decorators import remove_task_decorator
print(remove_task_decorator("@task.virtualenv()\\ndef work(): pass", "@task.virtualenv"))
""",
        "def work(): pass",
    ),
    "a parameter's check": (
        """
from airflow.sdk import Param
try:
    Param("soon", type="string", format="date").resolve()
except Exception as error:
    print(str(error).splitlines()[0])
""",
        "'soon' is not a 'date'",
    ),
    "the task's own database": (
        """
import sqlalchemy.orm
with sqlalchemy.orm.sessionmaker(sqlalchemy.create_engine("sqlite://"))() as session:
    print(session.scalar(sqlalchemy.select(7)))
""",
        "7",
    ),
    "Airflow's models, by their own names and by those that it took at its start": (
        """
from airflow.configuration import secrets_backend_list
from airflow.settings import make_url
print(make_url("sqlite:///a").database, end=" ")
found = secrets_backend_list[0].get_connection("bank")
from airflow.models import Connection
from airflow.serialization.serialized_objects import LazyDeserializedDAG
print(found.host, isinstance(found, Connection), LazyDeserializedDAG.model_fields["data"].is_required())
""",
        "a bank True True",
    ),
    "what was changed for the start": (
        """
import email, os, pydantic, pygments, rich.console, yaml
print(yaml.SafeLoader.__name__, yaml.load.__module__, os.environ.get("PYTHON_OPERATORS_VIRTUAL_ENV_MODE"), end=" ")
print(email.message_from_string("") is email.message_from_string(""), pydantic.RootModel.model_config)
""",
        "SafeLoader yaml None False {}",
    ),
    "a templated path, and a model that was not built at the start": (
        """
from airflow.sdk import BaseOperator, ObjectStoragePath
from airflow.sdk.execution_time.comms import GetVariable
class OwnPath(ObjectStoragePath): pass
path = BaseOperator(task_id="t").render_template(ObjectStoragePath("file:///{{ day }}"), {"day": "monday"})
print(path.name, type(path) is ObjectStoragePath, GetVariable(key="k").model_dump()["key"])
""",
        "monday True k",
    ),
}


@pytest.mark.parametrize("use", USES)
def test_a_task_pod_starts_without_the_large_modules_and_gets_the_real_ones_when_it_needs_them(run_python, use):
    script, expected = USES[use]
    assert run_python(START + script, AIRFLOW_CONN_BANK="ftp://bank") == expected


def test_a_teams_dag_is_parsed_and_given_its_pool_without_the_models_or_the_yaml_importer(run_python, tmp_path):
    (tmp_path / TEAM / "daily").mkdir(parents=True)
    file = tmp_path / TEAM / "daily/dag.py"
    file.write_text("from airflow.sdk import DAG, task\nwith DAG('daily'):\n    task(task_id='t')(lambda: None)()")
    bundle = {"classpath": "airflow.dag_processing.bundles.local.LocalDagBundle", "kwargs": {"path": str(tmp_path)}}
    script = f"""
from pathlib import Path
from podyard.execution.task_pod import skip_yaml_importer
skip_yaml_importer("{file}")
from airflow.dag_processing.dagbag import BundleDagBag
bag = BundleDagBag(dag_folder="{file}", bundle_path=Path("{tmp_path}"), bundle_name="{TEAM}", load_op_links=False)
print(bag.import_errors or bag.dags["daily"].tasks[0].pool, "sqlalchemy" in sys.modules, end=" ")
print("airflow.sdk.importers.yaml_importer" in sys.modules)
"""
    # As in a task pod, this option comes from the file. A variable would win over the change that the pod makes.
    importers = yaml.safe_load(CHART_OPTIONS.read_text())["everywhere"]["dag_processor"]["dag_importer_configs"]
    (tmp_path / "airflow.cfg").write_text(f"[dag_processor]\ndag_importer_configs = {importers}")
    variables = {
        "PODYARD_TEAM": TEAM,
        "AIRFLOW__CORE__MULTI_TEAM": "true",
        "AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST": json.dumps([bundle | {"name": TEAM, "team_name": TEAM}]),
    }
    assert run_python(START + script, **variables) == f"{Pool.get_default_team_pool_name(TEAM)} False False"
    assert POOL_NAMING["DEFAULT_POOL_NAME"] == Pool.DEFAULT_POOL_NAME
