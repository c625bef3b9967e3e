"""The pods that `tools/bench/tasks.py` times. The same file runs under Podyard and under stock Airflow."""

import os

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.sdk import DAG, chain

STOCK = "BASELINE_LOADER" in os.environ
TEN_ROWS = "id,amount\\n" + "".join(f"{n},{n}.50\\n" for n in range(10))

if STOCK:
    IMAGE = os.environ["BASELINE_LOADER"]
    TUNING = {"startup_check_interval_seconds": 0.2} if os.environ.get("BASELINE_TUNED") else {}
else:
    from podyard import settings
    from podyard.operators import CsvLoader, PodOperator

    IMAGE, TUNING = settings.current().images.reference("loader"), {}


def stock_pod(name, script="true", **more):
    return KubernetesPodOperator(task_id=name, image=IMAGE, cmds=["sh", "-c", script], **TUNING, **more)


def pod(name, script="true"):
    return stock_pod(name, script) if STOCK else PodOperator(task_id=name, image=IMAGE, cmds=["sh", "-c", script])


def load(name):
    # Each load uses a new table, or it would find its file already loaded and do nothing.
    table = "bench_{{ macros.uuid.uuid4().hex }}"
    if not STOCK:
        return CsvLoader(task_id=name, path="ten.csv", table=table, destination_conn_id="warehouse")
    script = f"printf '{TEN_ROWS}' >/tmp/ten.csv; podyard load /tmp/ten.csv $TO --table {table}"
    return stock_pod(name, script, env_vars={"TO": os.environ["BASELINE_WAREHOUSE"]})


for kind in (pod, load, stock_pod):
    with DAG(f"{kind.__name__}_chain_5"):
        chain(*(kind(f"t{n}") for n in range(5)))

if not STOCK:
    # An author's own image gets no volume for /tmp, which the kubelet would wait for. Any other image stands for one.
    other = "{{ dag_run.conf['another_image'] }}"
    with DAG("pod_of_another_image_chain_5"):
        chain(*(PodOperator(task_id=f"t{n}", image=other, cmds=["true"]) for n in range(5)))

with DAG("pod_at_once_16"):
    for n in range(16):
        pod(f"t{n}")

with DAG("pod_prints_100000_lines"):
    pod("t0", "seq 100000")
