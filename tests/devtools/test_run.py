import json
import re

import pytest

from tests.authoring.support import ROOT, podyard, write

SNIPPETS = dict(
    re.findall(r"```\w+\n(?:#|--) (dags/\S+)\n(.*?)```", (ROOT / "docs/authoring.md").read_text(), re.DOTALL)
)

EVERYTHING = """
    import logging, os
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
    from airflow.sdk import task
    from analytics.sales import daily, pages
    from analytics.sales.utils import double
    from podyard import make_pipeline, vars_from
    from podyard.operators import CsvLoader

    def pipeline(context):
        @task
        def settings(ds=None, data_interval_end=None):
            count_on_page, date_from, size = vars_from(50, "1d", 7)
            print("the token is", context.secret("token"))
            logging.getLogger(__name__).info("logged %s", context.secret("token"))
            return [count_on_page, date_from, size, ds, str(data_interval_end), os.environ["PODYARD_LOCAL"]]

        @task
        def breaks(ti=None):
            raise ValueError(f"try {ti.try_number}")

        sensor = ExternalTaskSensor(task_id="wait", external_dag_id="{{ var.value.other }}")
        sensor >> settings() >> breaks() >> BashOperator(task_id="after", bash_command="true")
        CsvLoader(task_id="load", path="orders.csv", table=None, destination=os.path.abspath("lake"))
        task(double).expand(number=[1, 2])
        BashOperator(task_id="sql", bash_command="echo {% include 'words.sql' %} __PROJECT_BASE__")
        BashOperator(task_id="costly", bash_command="exit 1")
        daily.pipeline(context)
        pages.pipeline(context)

    make_pipeline(pipeline, "@daily", {"table": "orders"})
"""


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    """One run, which also holds the tasks of the manual's two pipelines in Python."""
    folder = write(tmp_path_factory.mktemp("run"), SNIPPETS)
    files = {
        "all.py": EVERYTHING,
        "utils.py": "def double(number): return 2 * number",
        "words.sql": "{{ table }} {{ ds }}",
        "orders.csv": "id,amount\n1,10\n2,20\n",
        "config.yml": "timezone: Europe/Oslo",
        "../other/hangs.py": "import time\ntime.sleep(600)",
    }
    write(folder / "dags/analytics/sales", files)
    options = ["--conf", '{"countOnPage": 0, "limit": 3}', "--date", "2026-03-29", "--skip", "costly", "--json"]
    variables = {"AIRFLOW_VAR_ANALYTICS__SALES__ALL": '{"date_from": "7d"}', "AIRFLOW_VAR_TOKEN": "hush-hush-1234"}
    done = podyard("run", "analytics__sales__all", *options, cwd=folder, **variables)
    assert done.returncode == 1, done.stderr
    return json.loads(done.stdout)["tasks"], done.stderr


@pytest.mark.compat("local_database", "template_hook")
def test_a_task_sees_the_conf_the_variable_and_the_local_day(everything):
    tasks, _ = everything
    assert tasks["settings"]["result"] == [0, "7d", 7, "2026-03-29", "2026-03-30 00:00:00+02:00", "1"]


def test_includes_macros_placeholders_and_imports_work_as_on_the_cluster(everything):
    tasks, _ = everything
    assert [tasks[name]["result"] for name in ("sql", "double[0]", "double[1]")] == ["orders 2026-03-29 sales", 2, 4]


def test_a_loader_runs_as_a_local_process(everything):
    tasks, _ = everything
    assert tasks["load"]["result"]["rows"] == 2


def test_a_failure_is_not_retried_and_stops_what_follows(everything):
    tasks, log = everything
    assert (tasks["breaks"]["state"], tasks["after"]["state"]) == ("failed", "upstream_failed")
    assert ("ValueError: try 1" in log, "ValueError: try 2" in log) == (True, False)


def test_links_to_other_dags_and_skipped_tasks_are_shown_as_not_run(everything):
    tasks, _ = everything
    assert (tasks["wait"]["state"], tasks["costly"]["state"]) == ("not run", "not run")


def test_a_secret_is_masked_in_the_log(everything):
    _, log = everything
    assert ("the token is ***" in log, "logged ***" in log) == (True, True)
    assert "hush-hush-1234" not in log


def test_a_project_is_not_made_twice(in_process):
    assert in_process("new", "analytics/weekly").exit_code == 0
    again = in_process("new", "analytics/weekly")
    assert (again.exit_code, "File exists" in again.stderr) == (2, True)


@pytest.mark.parametrize("name", ["analytics", "../up/down", "analytics/my-project", "analytics/import"])
def test_a_name_that_cannot_be_imported_makes_nothing(in_process, tmp_path, name):
    assert in_process("new", name).exit_code == 2
    assert list(tmp_path.iterdir()) == []


def test_the_manuals_example_runs(everything):
    tasks, _ = everything
    assert tasks["report"] == {"state": "success", "result": "SELECT * FROM orders WHERE day = '2026-03-29' LIMIT 3"}


def test_the_manuals_loop_shows_each_iteration(everything):
    tasks, _ = everything
    results = {name: task["result"] for name, task in tasks.items() if "fetch" in name}
    assert results == {f"pages.fetch#{page}": {"page": page, "is_last": page == 3} for page in (1, 2, 3)}
    assert {task["state"] for name, task in tasks.items() if name.startswith("pages.")} == {"success"}


def test_the_manuals_dags_pass_check_and_the_one_in_yaml_runs_a_loader(tmp_path):
    name = "dags/analytics/sales/orders.yaml"
    in_a_folder = SNIPPETS[name].replace("s3://lake/orders", str(tmp_path / "lake"))
    write(tmp_path, SNIPPETS | {name: in_a_folder, "dags/analytics/sales/orders.csv": "id,amount\n1,10\n2,20\n"})
    checked = json.loads(podyard("check", "--json", cwd=tmp_path).stdout)
    assert checked["ok"], checked["findings"]
    assert {"analytics__sales__daily", "analytics__sales__pages"} < {dag["dag_id"] for dag in checked["dags"]}
    done = podyard("run", "analytics__sales__orders", "--json", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    tasks = json.loads(done.stdout)["tasks"]
    assert tasks["load"]["result"]["rows"] == 2
    assert re.fullmatch(r"sales is loaded for \d{4}-\d\d-\d\d", tasks["report"]["result"])


def test_an_unknown_id_lists_the_dags_and_the_files_that_failed(tmp_path):
    write(tmp_path, {"dags/one/a/f.py": "from airflow.sdk import DAG\nd = DAG('there')", "dags/one/a/g.py": "1 / 0"})
    write(tmp_path, {"dags/one/b/h.py": "from airflow.sdk import DAG\nd = DAG('elsewhere')"})
    done = podyard("run", "one__a__absent", cwd=tmp_path)
    assert (done.returncode, done.stderr.splitlines()) == (
        2,
        [
            "dags has no DAG 'one__a__absent'. It has: elsewhere, there",
            "dags/one/a/g.py:1: ZeroDivisionError: division by zero",
        ],
    )


@pytest.mark.parametrize(("option", "value"), [("--conf", "{a}"), ("--conf", "[]"), ("--date", "29.03.2026")])
def test_a_bad_option_is_named(in_process, option, value):
    done = in_process("run", "any", option, value)
    assert (done.exit_code, option in done.stderr) == (2, True)
