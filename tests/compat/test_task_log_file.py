import socket

import structlog
from airflow.sdk.execution_time import supervisor

from podyard.compat.task_log_file import log_file_of


def test_a_processor_of_the_supervisors_logger_finds_the_tasks_log_file(tmp_path, monkeypatch):
    found = []

    def processor(logger, _level, _event):
        found.append(log_file_of(logger))
        return b"line"

    monkeypatch.setenv("AIRFLOW__LOGGING__BASE_LOG_FOLDER", str(tmp_path))
    monkeypatch.setattr("airflow.sdk.log.logging_processors", lambda json_output: [processor])
    logger, file = supervisor._configure_logging("daily/attempt=1.log", client=None)
    with file:
        logger.error("line")
    assert found == [tmp_path / "daily/attempt=1.log"]


def test_a_logger_that_writes_to_a_socket_has_no_file():
    with socket.socket() as connection, connection.makefile("wb") as stream:
        assert log_file_of(structlog.BytesLogger(stream)) is None
