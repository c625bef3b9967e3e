HEARTBEAT_SECONDS = 6
SCRIPT = """
import os, time, uuid
from unittest.mock import Mock
from airflow.sdk.execution_time.supervisor import ActivitySubprocess, WatchedSubprocess
from podyard.compat import supervisor_exit

def close_sockets_then_exit():
    os.closerange(0, 1024)
    time.sleep(0.3)
    os._exit(0)

def seconds_until_the_supervisor_ends():
    start = WatchedSubprocess.start.__func__
    supervisor = start(ActivitySubprocess, id=uuid.uuid4(), client=Mock(), target=close_sockets_then_exit)
    began = time.monotonic()
    supervisor._monitor_subprocess()
    return time.monotonic() - began

stock = seconds_until_the_supervisor_ends()
supervisor_exit.install()
print(stock, seconds_until_the_supervisor_ends())
"""


def test_only_the_stock_supervisor_waits_for_a_heartbeat_after_its_task_has_exited(run_python):
    seconds = run_python(SCRIPT, AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL=str(HEARTBEAT_SECONDS))
    stock, patched = map(float, seconds.split())
    assert patched < HEARTBEAT_SECONDS <= stock
