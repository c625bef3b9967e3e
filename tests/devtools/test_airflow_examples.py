"""`podyard check`, and so the policies, on the example DAGs of the installed Airflow."""

import shutil
from importlib.resources import files

import pytest

from podyard.devtools.check import check
from tests.authoring.support import write

PACKAGES = {"core": "airflow.example_dags", "standard": "airflow.providers.standard.example_dags"}
# Two examples need these plugins, as they do in stock Airflow. A site installs plugins as a package.
PLUGINS = {
    "example_plugins-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: example-plugins\nVersion: 1\n",
    "example_plugins-1.dist-info/entry_points.txt": """
        [airflow.plugins]
        workday = airflow.example_dags.plugins.workday:WorkdayTimetablePlugin
        weight = airflow.example_dags.plugins.decreasing_priority_weight_strategy:DecreasingPriorityWeightStrategyPlugin
    """,
}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    dags = tmp_path_factory.mktemp("dags")
    for project, package in PACKAGES.items():
        shutil.copytree(str(files(package)), dags / "examples" / project, ignore=shutil.ignore_patterns("__pycache__"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(write(tmp_path_factory.mktemp("site"), PLUGINS)), prepend=":")
        return check(dags, timeout=200)


def test_the_examples_are_imported_and_pass_the_policies_once_each(report):
    ids = [dag.dag_id for dag in report.dags]
    assert len(ids) == len(set(ids)) > 100
    assert {"example_bash_operator", "example_kubernetes_executor", "example_workday_timetable"} <= set(ids)


def test_the_only_errors_are_tasks_that_cannot_succeed_in_stock_airflow_either(report):
    assert {(error.file, error.rule) for error in report.errors} == {
        # A template reads `params.foo`, which only `airflow tasks test --task-params` supplies.
        ("examples/core/example_passing_params_via_test_command.py", "template"),
        # A sensor waits for a task group that the other DAG does not have.
        ("examples/standard/example_external_task_marker_dag.py", "missing-reference"),
    }
