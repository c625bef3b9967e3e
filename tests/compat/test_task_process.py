import json
import subprocess
import sys

from airflow.sdk.execution_time.task_runner import TaskRunnerMarker

from podyard.compat import task_process

LOGS_AS_A_TASK = """
import sys, structlog
from airflow.sdk.log import configure_logging
from podyard.compat import task_process

configure_logging(json_output=True, output=sys.stdout.buffer, sending_to_supervisor=True)
log = structlog.get_logger("task").bind()
task_process.add_log_processors([lambda logger, method, event: {**event, "added": True}])
log.warning("hello")
"""


def test_only_the_task_runners_marker_means_a_task_process():
    assert task_process.is_task_process(TaskRunnerMarker())
    assert not task_process.is_task_process(object())


def test_an_added_processor_changes_the_events_of_an_existing_logger():
    output = subprocess.run([sys.executable, "-c", LOGS_AS_A_TASK], capture_output=True, check=True).stdout
    assert json.loads(output.splitlines()[-1]).items() >= {"event": "hello", "added": True}.items()
