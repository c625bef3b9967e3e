"""How long `podyard check` takes, and what Podyard adds to the parse of a DAG file."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
PODYARD = Path(sys.executable).with_name("podyard")

DAG = """
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import Asset, task

from podyard import make_pipeline

def pipeline(context):
    first = BashOperator(task_id="first", bash_command="echo {{ ds }}", outlets=[Asset("table_%(n)d")])
    first >> task(task_id="second")(lambda end: end)("{{ data_interval_end }}")

make_pipeline(pipeline, schedule=%(schedule)s)
"""

# The dag-processor has imported this much before it forks for a file.
BEFORE_A_PARSE = "import airflow.dag_processing.processor, airflow.sdk"
IMPORTS = {
    "`make_pipeline` and `vars_from`": "from podyard import make_pipeline, vars_from",
    "Those and `CsvLoader`": "from podyard import make_pipeline, vars_from; from podyard.operators import CsvLoader",
    "Stock `KubernetesPodOperator`, for comparison": "import airflow.providers.cncf.kubernetes.operators.pod",
}


def generate(folder, files):
    """Five files to a project, in a chain of assets."""
    for n in range(files):
        project = folder / "data_engineering" / f"project_{n // 5}"
        project.mkdir(parents=True, exist_ok=True)
        (project / "config.yml").write_text("timezone: Europe/Oslo\n")
        schedule = f'[Asset("table_{n - 1}")]' if n % 5 else '"@daily"'
        (project / f"dag_{n}.py").write_text(DAG % {"n": n, "schedule": schedule})
    return folder


def check_seconds(folder):
    began = time.perf_counter()
    done = subprocess.run([PODYARD, "check", folder], check=True, capture_output=True, text=True, timeout=1800)
    return time.perf_counter() - began, int(done.stdout.splitlines()[-1].split()[0])


def import_seconds(statement, home):
    code = f"{BEFORE_A_PARSE}\nimport time\nt = time.process_time()\n{statement}\nprint(time.process_time() - t)"
    environ = os.environ | {"AIRFLOW_HOME": str(home)}
    done = subprocess.run([sys.executable, "-c", code], env=environ, check=True, capture_output=True, timeout=300)
    return float(done.stdout.split()[-1])


def main(sizes=(100, 300, 1000), repeats=3):
    with tempfile.TemporaryDirectory() as scratch:
        folders = {"The reference DAGs": ROOT / "dags"}
        folders |= {f"{size} generated DAGs": generate(Path(scratch, str(size)), size) for size in sizes}
        print(f"| `podyard check` | Files | Seconds, median of {repeats} |\n|---|---|---|")
        for title, folder in folders.items():
            seconds, files = statistics.median_low(check_seconds(folder) for _ in range(repeats))
            print(f"| {title} | {files} | {seconds:.1f} |", flush=True)
        print(f"\n| Import | CPU ms added to a parse, median of {repeats} |\n|---|---|")
        for title, statement in IMPORTS.items():
            seconds = statistics.median(import_seconds(statement, scratch) for _ in range(repeats))
            print(f"| {title} | {1000 * seconds:.0f} |", flush=True)
