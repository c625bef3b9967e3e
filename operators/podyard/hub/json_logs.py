"""Formats the hub's logs as JSON if Airflow's option asks for it. The hub does not import Airflow."""

import logging
import os

import structlog
from structlog import processors


def configure() -> None:
    if os.environ.get("AIRFLOW__LOGGING__JSON_LOGS") != "true":
        return
    formatter = structlog.stdlib.ProcessorFormatter(
        processor=processors.JSONRenderer(),
        foreign_pre_chain=[
            processors.TimeStamper("iso"),
            processors.add_log_level,
            structlog.stdlib.add_logger_name,
            processors.format_exc_info,
        ],
    )
    for name in ("", "uvicorn"):
        for handler in logging.getLogger(name).handlers:
            handler.setFormatter(formatter)
