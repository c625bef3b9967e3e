"""A team pod's logging, without the hub."""

from types import SimpleNamespace

from airflow.config_templates.airflow_local_settings import DEFAULT_LOGGING_CONFIG

from podyard.secrets.log_events import cut_long_texts
from podyard.secrets.masking import redact_event

LOGGING = DEFAULT_LOGGING_CONFIG
REMOTE_TASK_LOG = SimpleNamespace(processors=(cut_long_texts, redact_event), upload=lambda *_: None)
