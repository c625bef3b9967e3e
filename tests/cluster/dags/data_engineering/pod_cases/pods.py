"""Operator pods under the real Airflow, for tests/cluster/test_operators_in_airflow.py."""

from datetime import timedelta

from podyard import make_pipeline
from podyard.operators import FromConnection, PodOperator

WAIT = "trap 'exit 0' TERM; echo ready; sleep 280 & wait"


def shell(context, task_id, script, **arguments):
    return PodOperator(task_id=task_id, image=context.image, cmds=["sh", "-c", script], memory="32Mi", **arguments)


def ends(context):
    # On a starved node, containerd drops what it has not copied soon after the exit.
    script = 'echo "password $KEY"; seq 100000; sleep 8; echo "[$(expr length "$KEY")]" > /dev/termination-log'
    shell(context, "talk", script, secret_env={"KEY": FromConnection("warehouse", "password")})
    shell(context, "overdue", WAIT, execution_timeout=timedelta(seconds=15))


def waits(context):
    shell(context, "wait", WAIT)


make_pipeline(ends, name="ends", default_args={"retries": 0})
make_pipeline(waits, name="waits", default_args={"retries": 0})
