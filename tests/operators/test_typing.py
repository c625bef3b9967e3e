"""mypy checks a loader's options in a DAG, by the generated stub. One run of mypy serves all cases."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from podyard import operators
from tools import operator_stub

ROOT = Path(__file__).parents[2]
# Following all imports would take a minute. Airflow's XComArg must be real, or its case would pass as Any.
CONFIG = """
[mypy]
plugins = podyard.devtools.mypy_plugin
follow_imports = skip
check_untyped_defs = true
[mypy-podyard.operators,podyard.operators.options,podyard.operators.secret_injection]
follow_imports = silent
[mypy-airflow.sdk.definitions.xcom_arg]
follow_imports = silent
"""
PRELUDE = """
from datetime import date, datetime, timedelta
from pathlib import Path
from airflow.sdk.definitions.xcom_arg import XComArg
from podyard.operators import *
upstream: XComArg
shared = {"mode": "merge", "key": ["id"]}
into = {"table": "sales"}
"""
ACCEPTED = [
    'CsvLoader(task_id="t", path=Path("a.csv"), mode="merge", key="id", retries=2, memory="1Gi", **into)',
    'CsvLoader(task_id="t", mode="{{ params.mode }}", max_rejects="{{ 1 + 1 }}", limits={"columns": "{{ 9 }}"})',
    'CsvLoader(task_id="t", mode=Var("mode"), archive_password=FromSecret("zip"), sheet=FromConnection("c", "host"))',
    'CsvLoader(task_id="t", path=upstream, max_rejects=upstream, key=["id", upstream], encoding=None)',
    'CsvLoader(task_id="t", options={"mode": "replace", "retries": 1}, default_args=shared)',
    'CsvLoader(task_id="t", options=shared)',
    'CsvLoader.partial(task_id="t", mode="{{ params.mode }}", pool="p").expand(path=["a.csv"])',
    'SmbLoader.split(2, task_id="t", conn_id="share", path="*.csv", settle_seconds=0)',
    'EmailLoader(task_id="t", since="7d", before=datetime.now(), if_no_input="skip")',
    'RestLoader(task_id="t", query={"from": LookBack("7d"), "id": [1, 2]}, paging={"kind": "page", "size": Var("n")})',
    'TableCheck(task_id="t", checks={"min": {"day": date.today(), "n": 0}, "max_age": {"day": timedelta(1)}})',
]
REFUSED = {
    'CsvLoader(task_id="t", encodng="cp1251")': 'did you mean "encoding"',
    'CsvLoader(task_id="t", mode="apend")': '"mode"',
    'CsvLoader(task_id="t", path="{{ ds }}.csv", max_rejects="ten")': '"max_rejects"',
    'CsvLoader(task_id="t", encoding=["utf-8"], **into)': '"encoding"',
    'CsvLoader(task_id="t", options={"mode": "apend"})': '"options"',
    'CsvLoader.partial(task_id="t", mode="apend")': '"mode"',
    'SmbLoader.split(2, task_id="t", sender="a")': '"sender"',
    'RestLoader(task_id="t", paging={"kind": "page", "parm": "p"})': "TypedDict|paging",
    'TableCheck(task_id="t", checks={"notnull": ["id"]})': '"checks"',
    'TableCheck(task_id="t", encoding="cp1251")': '"encoding"',
}


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    """Returns mypy's errors by the text of their line, for the cases, the manual's examples and the reference DAGs."""
    folder = tmp_path_factory.mktemp("mypy")
    manual = "".join((ROOT / "docs" / page).read_text() for page in ("operators.md", "data-quality.md"))
    sources = ["\n".join([PRELUDE, *ACCEPTED, *REFUSED]), *re.findall(r"```python\n(.*?)```", manual, re.DOTALL)]
    sources += [text for path in (ROOT / "dags").rglob("*.py") if "Loader(" in (text := path.read_text())]
    for number, source in enumerate(sources):
        (folder / f"dag_{number}.py").write_text(source)
    (folder / "mypy.ini").write_text(CONFIG)
    done = subprocess.run([sys.executable, "-m", "mypy", "."], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    found = re.findall(r"^dag_(\d+)\.py:(\d+): error: (.*)", done.stdout, re.MULTILINE)
    return {sources[int(number)].split("\n")[int(line) - 1]: message for number, line, message in found}


def test_mypy_accepts_every_documented_way_to_give_an_option(errors):
    assert {line: message for line, message in errors.items() if line not in REFUSED} == {}


@pytest.mark.parametrize("call", REFUSED)
def test_mypy_refuses_a_wrong_name_type_or_literal(errors, call):
    assert re.search(REFUSED[call], errors[call])


def test_the_stub_is_current_and_has_every_public_name():
    stub = (ROOT / operator_stub.PATH).read_text()
    assert stub == operator_stub.stub(), "run `make generate`"
    assert set(re.findall(r"(?:^class|import \w+ as) ([A-Z]\w+)", stub, re.MULTILINE)) == set(operators.__all__)
