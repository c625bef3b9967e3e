"""One `check` of a folder that holds every fault. A line that ends in `#! rule: words` must get that finding."""

import io
import json
import re
import socket
import zipfile

import pytest
import yaml

from podyard.authoring.check import assert_dags_pass
from podyard.projects.discovery import DAG_IMPORTERS
from tests.authoring.support import ROOT, podyard, write
from tests.devtools.faulty import FILES, VALUES

MARKS = [
    (f"dags/{name}", number, *mark.groups())
    for name, text in FILES.items()
    for number, line in enumerate(text.lstrip("\n").splitlines(), 1)
    if (mark := re.search(r"#! ([\w-]+): (.*?)(?: #})?$", line))
]


@pytest.fixture(scope="module")
def store():
    """Where the DAGs' network calls, and the values' Vault, point to."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


@pytest.fixture(scope="module")
def checked(tmp_path_factory, store):
    folder, port = tmp_path_factory.mktemp("check"), str(store.getsockname()[1])
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("zipped.py", "from airflow.sdk import DAG\nzipped = DAG('zipped')")
    write(folder / "dags", FILES | {"one/fine/old.zip": archive.getvalue(), "one/fine/book.xlsx": archive.getvalue()})
    write(folder, {"values.yaml": VALUES.replace("PORT", port)})
    options = ["-f", "values.yaml", "--json", "--graph", "--pod", "one__fine__sized", "big"]
    done = podyard("check", *options, cwd=folder, STORE_PORT=port, VAULT_TOKEN="made-up", AIRFLOW_VAR_TOKEN="x")
    assert done.returncode == 1, done.stderr
    return json.loads(done.stdout)


@pytest.mark.compat("dag_loading")
@pytest.mark.parametrize(("file", "line", "rule", "words"), MARKS, ids=[f"{m[0]}:{m[1]}" for m in MARKS])
def test_a_fault_is_reported_at_its_line(checked, file, line, rule, words):
    found = [(each["line"], each["rule"], each["message"]) for each in checked["findings"] if each["file"] == file]
    assert any(each[:2] == (line, rule) and words in each[2] for each in found), found


def test_nothing_else_is_reported(checked):
    expected = {mark[:3] for mark in MARKS} | {("dags/four", 1, "unknown-team")}
    unmarked = [f for f in checked["findings"] if (f["file"], f["line"], f["rule"]) not in expected]
    # A busy machine may make any parse slow.
    assert [finding for finding in unmarked if finding["rule"] != "slow-parse"] == []
    assert any(finding["file"] == "dags/four" for finding in checked["findings"])


def test_plain_zipped_loose_wordless_and_yaml_dags_are_found_and_ignored_ones_are_not(checked):
    teams = {dag["dag_id"]: dag["team"] for dag in checked["dags"] if "/bad/" not in dag["file"]}
    wanted = {"plain": "one", "zipped": "one", "loose": "one", "two__fine__wordless": "two", "ignored": None}
    wanted |= {"declared": "one", "one__fine__looping": "one"}
    assert {name: teams.get(name) for name in wanted} == wanted


def test_no_store_was_contacted(checked, store):
    with pytest.raises(BlockingIOError):
        store.accept()


def test_the_pod_has_the_teams_place_and_the_policys_size(checked):
    [pod] = checked["pods"]
    assert (pod["metadata"]["namespace"], pod["spec"]["securityContext"]["runAsNonRoot"]) == ("podyard-one", True)
    assert pod["spec"]["containers"][0]["resources"]["limits"]["memory"] == "9Gi"


def test_a_file_that_hangs_is_stopped_and_the_rest_are_still_checked(tmp_path):
    deaf = "import signal, time\nsignal.signal(signal.SIGALRM, signal.SIG_IGN)\ntime.sleep(600)"
    files = {"config.yml": "", "sleeps.py": "import time\ntime.sleep(600)", "deaf.py": deaf, "last.py": "1 / 0"}
    write(tmp_path / "dags/one/slow", files)
    done = podyard("check", "--timeout", "2", cwd=tmp_path)
    assert done.stdout.splitlines()[:3] == [
        "dags/one/slow/deaf.py:1: error: still parsing after 2 s [slow-parse]",
        "dags/one/slow/last.py:1: error: ZeroDivisionError: division by zero [import]",
        "dags/one/slow/sleeps.py:2: error: parsing was still at this line when its time ran out [slow-parse]",
    ]


def test_the_reference_dags_pass_and_the_docs_show_their_graph(tmp_path):
    done = podyard("check", ROOT / "dags", "-f", ROOT / "tools/stack/demo/values.yaml", "--graph", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert [line for line in done.stderr.splitlines()[:-1] if "[slow-parse]" not in line] == []
    assert f"```mermaid\n{done.stdout}```" in (ROOT / "docs/between-dags.md").read_text()


def test_the_pytest_helper_fails_with_the_report(tmp_path):
    write(tmp_path, {"one/sales/config.yml": "owner: a\ncolour: red"})
    with pytest.raises(AssertionError, match=r"config.yml:2: error: unknown key 'colour'"):
        assert_dags_pass(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere"], "nowhere is not a folder"),
        ([".", "-f", "bad.yaml"], "teams.0.name"),
        ([".", "--env", "A"], "envi"),
    ],
)
def test_bad_usage_is_explained(in_process, tmp_path, arguments, cause):
    write(tmp_path, {"bad.yaml": "teams: [{name: X}]"})
    done = in_process("check", *arguments)
    assert (done.exit_code, cause in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_the_chart_gives_airflow_the_importers_that_check_uses():
    assert json.dumps(DAG_IMPORTERS) in (ROOT / "charts/podyard/files/airflow.yaml").read_text()


def test_the_pre_commit_hook_checks_the_whole_folder():
    [hook] = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    assert (hook["entry"], hook["pass_filenames"]) == ("podyard check", False)
