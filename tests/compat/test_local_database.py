import json

from tests.authoring.support import write

DAG = """
    from airflow.sdk import DAG, task
    with DAG("local"):
        task(task_id="answer")(lambda ti=None: ti.max_tries)()
"""
RUN = """
import json, os, pathlib
from podyard.compat import in_process_api, local_database

in_process_api.install()
root = pathlib.Path(os.environ["ROOT"])
adjust = lambda dag: setattr(dag.tasks[0], "retries", 42)
local_database.create_with_dag(root, root / "local.py", "local", adjust).test()
found = [[each.task_id, each.state, result] for each, result in local_database.tries_and_results()]
(root / "found.json").write_text(json.dumps(found))
"""


def test_the_adjusted_dag_runs_in_a_new_database_that_then_holds_its_result(run_python, tmp_path):
    root = write(tmp_path / "elsewhere", {"local.py": DAG})
    run_python(RUN, ROOT=str(root), AIRFLOW__CORE__LOAD_EXAMPLES="False")
    assert json.loads((root / "found.json").read_text()) == [["answer", "success", 42]]
