"""The hub loads no Airflow, so it follows Airflow's option by itself."""

import logging
import os

import structlog


def apply_if_wanted() -> None:
    if os.environ.get("AIRFLOW__LOGGING__JSON_LOGS") != "true":
        return
    steps = structlog.processors
    formatter = structlog.stdlib.ProcessorFormatter(
        processor=steps.JSONRenderer(),
        foreign_pre_chain=[
            steps.TimeStamper("iso"),
            steps.add_log_level,
            structlog.stdlib.add_logger_name,
            steps.format_exc_info,
        ],
    )
    for name in ("", "uvicorn"):
        for handler in logging.getLogger(name).handlers:
            handler.setFormatter(formatter)
