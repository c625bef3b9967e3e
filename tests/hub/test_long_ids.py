"""Logs of DAGs, runs and tasks whose ids are longer than a file's name may be."""

import os
import subprocess
import sys
import time

import pytest

from podyard.hub import storage
from podyard.hub.logs.retention import remove_old_logs
from podyard.hub_client.log_paths import shorten
from podyard.hub_client.log_shipper import add_note

IDS = [("d" * 250, "r", "t"), ("表" * 90, "r", "t"), ("d", "r" * 250, "t"), ("表" * 250, "r" * 250, "表" * 250)]


def path_of(dag, run, task):
    return f"dag_id={dag}/run_id={run}/task_id={task}/attempt=1.log"


@pytest.mark.parametrize("ids", IDS, ids=["dag", "cjk", "run", "all"])
def test_a_log_is_stored_read_and_retained_under_its_full_ids(hub, ids):
    add_note("sales", shorten(path_of(*ids)), "from the task")
    add_note("sales", path_of(*ids), "from the scheduler")
    assert remove_old_logs(storage.volume(), time.time() + 60, [ids[:2]]) == 0
    assert len(hub.log(path_of(*ids)).text.splitlines()) == 2


def test_ids_that_differ_only_at_their_end_have_separate_logs(hub):
    add_note("sales", path_of("d" * 249 + "1", "r", "t"), "first")
    assert hub.log(path_of("d" * 249 + "2", "r", "t")).content == b""


def test_the_longest_name_that_fits_is_stored_unchanged(hub):
    part = storage.root() / "logs/v1/sales" / path_of("d" * 248, "r", "t") / "1"
    part.parent.mkdir(parents=True)
    part.write_bytes(b"kept\n")
    assert hub.log(path_of("d" * 248, "r", "t")).content == b"kept\n"


@pytest.mark.parametrize("start", ["from podyard.execution import task_pod; task_pod.prepare()", "import airflow"])
def test_a_supervisor_opens_the_local_file_of_such_a_log(tmp_path, start):
    path = path_of(*IDS[-1])
    script = (
        f"{start}\nfrom airflow.sdk.execution_time import supervisor\nsupervisor._configure_logging({path!r}, None)"
    )
    environment = {
        "PATH": os.defpath,
        "AIRFLOW_HOME": str(tmp_path),
        "PODYARD_TEAM": "sales",
        "AIRFLOW__LOGGING__LOGGING_CONFIG_CLASS": "podyard.execution.task_logs.LOGGING",
    }
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert (tmp_path / "logs" / shorten(path)).is_file()
