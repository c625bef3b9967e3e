import shutil

import structlog
from fastapi import HTTPException

from podyard.execution.task_logs import HubLogs
from podyard.hub import auth
from podyard.hub_client import log_shipper


def test_a_rejected_log_outlives_the_folder_that_the_runner_gave_its_task(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("PODYARD_TEAM", "sales")
    monkeypatch.setenv("AIRFLOW__LOGGING__BASE_LOG_FOLDER", str(tmp_path / "pod"))
    monkeypatch.setattr(log_shipper, "FINAL_RETRY_SECONDS", 0)
    logs = HubLogs()

    def run_task(name):
        (folder := tmp_path / name).mkdir()
        monkeypatch.setenv("AIRFLOW__LOGGING__BASE_LOG_FOLDER", str(folder))
        with (folder / name).open("ab") as file:
            logs.processors[-1](structlog.BytesLogger(file), "info", {})
            file.write(b"line\n")
        logs.upload(name)
        shutil.rmtree(folder)

    def reject():
        raise HTTPException(401, "The token has expired.")

    hub.app.dependency_overrides[auth.identify] = reject
    run_task("first")
    hub.call_as("sales")
    run_task("second")
    assert hub.log("first", ended=True).content == b"line\n"
