import json

from tests.authoring.support import write

FILES = {
    ".airflowignore": "ignored.py",
    "ignored.py": "",
    "config.yml": "owner: sales",
    "helper.py": "import warnings\ndef old(): warnings.warn('in the helper', DeprecationWarning)",
    "broken.py": "import airflow\nraise ValueError('no DAG today')",
    "daily.py": "import helper\nfrom airflow.sdk import DAG, Asset\nhelper.old()\ndag = DAG('d', schedule=Asset('a'))",
    "hourly.yaml": "$schema: https://airflow.apache.org/schemas/dag/2026-10-30.json\ndag_id: hourly\ntasks: [{id: a}]",
}
LOAD = """
import json, os, pathlib
from podyard.compat import dag_loading

root = pathlib.Path(os.environ["ROOT"])
loaded = {file.name: dag_loading.load_file(root, file) for file in dag_loading.find_files(root)}
dags = [dag for file in loaded.values() for dag in file.dags]
dags[0].max_active_runs = 1000
dag_loading.apply_policy("dag_policy", dags[0])
print(json.dumps({
    "errors": {name: [error.splitlines()[-1] for error in file.errors] for name, file in loaded.items()},
    "warnings": [[each.filename, each.lineno] for each in loaded["daily.py"].warnings if str(root) in each.filename],
    "dags": {dag_loading.serialize(dag)["dag"]["dag_id"]: dag_loading.is_only_started_by_assets(dag) for dag in dags},
    "has_team_tag": [bool(dag.tags) for dag in dags],
    "is_limited": dags[0].max_active_runs < 1000,
    "macro": dag_loading.template_macros().ds_add("2026-01-31", 1),
}))
"""


def test_files_are_found_and_parsed_under_the_policies_and_a_warning_keeps_its_origin(run_python, tmp_path):
    from podyard.projects.discovery import DAG_IMPORTERS

    root = write(tmp_path / "dags", FILES)
    said = run_python(LOAD, ROOT=str(root), AIRFLOW__DAG_PROCESSOR__DAG_IMPORTER_CONFIGS=json.dumps(DAG_IMPORTERS))
    assert json.loads(said) == {
        "errors": {"broken.py": ["ValueError: no DAG today"], "daily.py": [], "helper.py": [], "hourly.yaml": []},
        "warnings": [[str(root / "helper.py"), 2]],
        "dags": {"d": True, "hourly": False},
        "has_team_tag": [True, True],
        "is_limited": True,
        "macro": "2026-02-01",
    }
