"""Measures the time from trigger to success, for Podyard and for stock Airflow on the same cluster.

`SECTIONS` chooses among the sections below, and `RUNS=1` is quicker than the median of three.
"""

import json
import os
import shutil
import statistics
import tempfile
import time
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import groupby
from pathlib import Path

import psutil
import yaml

from tools.bench import baseline, speed_patches
from tools.stack import cluster, deploy
from tools.stack.shell import ROOT, STATE, StackError, say, wait_for

RUNS = int(os.environ.get("RUNS", 3))
SECTIONS = ("idle", "tuned", "defaults", "shapes", "patches")
TEAM = "data_engineering"
IDLE_SECONDS = 60
WARM_UP = "python_chain_5"
"""Run once on each side and not counted, as an API server is slow to serve its first task."""

# Podyard's DAG, and the one that does the same work under stock Airflow.
WORK = {
    "Chain of 5 `PodOperator` tasks": ("pod_chain_5", "pod_chain_5"),
    "Chain of 5 loads of 10 rows": ("load_chain_5", "load_chain_5"),
    "16 `PodOperator` tasks at once": ("pod_at_once_16", "pod_at_once_16"),
    "Chain of 5 stock KubernetesPodOperator tasks": ("stock_pod_chain_5", "pod_chain_5"),
    "Chain of 5 Python tasks, on the runner": ("light_chain_5", "python_chain_5"),
    "16 Python tasks at once, on the runner": ("light_at_once_16", "python_at_once_16"),
    "Chain of 5 Python tasks, in pods": ("python_chain_5", "python_chain_5"),
    "16 Python tasks at once, in pods": ("python_at_once_16", "python_at_once_16"),
}
# Shapes that nothing was tuned for, run once each.
SHAPES = {
    "Chain of 5 `PodOperator` tasks in an author's image": "pod_of_another_image_chain_5",
    "Chain of 50 Python tasks, on the runner": "light_chain_50",
    "200 mapped Python tasks, on the runner": "light_mapped_200",
    "A pod that prints 100,000 lines": "pod_prints_100000_lines",
}
COMPARED = sorted({stock for _, stock in WORK.values()})
IN_TASK_PODS = ["python_chain_5", "python_at_once_16"]
# Each baseline has its section, its settings, the settings of its task pods, and its DAGs.
BASELINES = {
    "Stock, tuned": ("tuned", baseline.TUNED, {}, COMPARED),
    "Stock, defaults": ("defaults", {}, {}, COMPARED),
    "Stock, tuned, no bytecode": ("defaults", baseline.TUNED, baseline.NO_BYTECODE, IN_TASK_PODS),
}


def machine_cpu_seconds():
    user, nice, system, _idle, _wait, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


def measure(stack, airflow, namespace, dag_id, runs=RUNS):
    """Median wall seconds by Airflow's own clock, and the machine's CPU seconds until the last pod is gone."""
    airflow.unpause(dag_id)
    samples, conf = [], {"another_image": stack.images["postgres"]}
    for number in range(runs):
        # The last pod was removed at a kubelet tick. This delay makes each run start at another point between ticks.
        time.sleep(number / runs)
        before = machine_cpu_seconds()
        run = airflow.get(airflow.start_dag(dag_id, conf).wait(timeout=900).path)
        pods = lambda: stack.core.list_namespaced_pod(namespace, label_selector="dag_id").items  # noqa: E731
        wait_for("the pods to go", lambda: not pods(), 120, interval=0.5)  # noqa: B023
        wall = datetime.fromisoformat(run["end_date"]) - datetime.fromisoformat(run["queued_at"])
        samples.append((wall.total_seconds(), machine_cpu_seconds() - before))
    say(f"    {namespace} {dag_id}: {[(round(wall, 1), round(cpu, 1)) for wall, cpu in samples]}")
    return tuple(map(statistics.median, zip(*samples, strict=True)))


def install(stack, teams, more_values=None):
    """Installs the demo with these teams only. Their reference DAGs and the benchmark's DAGs come from git."""
    with stack.author() as author, tempfile.TemporaryDirectory() as folder:
        dags, values = Path(folder, "dags"), Path(folder, "values.yaml")
        for name in (*teams, "shared"):
            shutil.copytree(ROOT / "dags" / name, dags / name)
        shutil.copytree(baseline.DAGS, dags / TEAM / "bench")
        author.push({"dags": dags})
        from_git = yaml.safe_load(deploy.TEST_VALUES.read_text())["dags"]
        values.write_text(
            json.dumps({"teams": [{"name": name} for name in teams], "dags": from_git, **(more_values or {})})
        )
        deploy.install(stack, deploy.CHART, [deploy.DEMO_VALUES, values], stack.images)
    stack.airflow.wait_for_dag("pod_chain_5")


def idle(stack):
    """Cores and MiB (proportional set size) of the processes in the release's pods."""
    time.sleep(20)
    namespaces = (stack.namespace, *map(stack.team_namespace, stack.teams))
    pods = [pod for name in namespaces for pod in stack.core.list_namespaced_pod(name).items]
    uids = [pod.metadata.uid for pod in pods if not pod.metadata.deletion_timestamp]

    def each(amount):
        found = {}
        for process in psutil.process_iter():
            with suppress(psutil.NoSuchProcess, OSError):
                cgroup = Path(f"/proc/{process.pid}/cgroup").read_text()
                if any(uid in cgroup for uid in uids):
                    found[process.pid] = amount(process)
        return found

    def cpu_seconds(process):
        return sum(process.cpu_times()[:4])  # This includes its ended children.

    before = each(cpu_seconds)
    time.sleep(IDLE_SECONDS)
    used = sum(seconds - before.get(pid, 0) for pid, seconds in each(cpu_seconds).items())
    return used / IDLE_SECONDS, sum(each(lambda process: process.memory_full_info().pss).values()) / 2**20


@contextmanager
def many_dag_files(stack, files=1000):
    """Adds this many DAG files to the team's bundle, and waits until all are parsed."""
    text = "from airflow.sdk import DAG, task\nwith DAG('many_{}'):\n    task(task_id='t')(lambda: None)()\n"
    began = time.monotonic()
    stack.push_dags({f"{TEAM}/many/dag_{n}.py": text.format(n) for n in range(files)}, wait=False)
    count = "SELECT count(*) FROM dag WHERE dag_id LIKE 'many%' AND NOT is_stale"
    versions = "SELECT count(DISTINCT bundle_version) FROM dag WHERE bundle_name = %s AND NOT is_stale"
    wait_for(
        "the parses", lambda: stack.metadata(count) == [(files,)] and stack.metadata(versions, TEAM) == [(1,)], 900, 3
    )
    print(f"{files} more DAG files were live {time.monotonic() - began:.0f} s after the push.\n", flush=True)
    yield
    stack.push_dags({f"{TEAM}/many": None}, wait=False)


@contextmanager
def podyard_stopped(stack):
    def scale(replicas):
        stack.kubectl("scale", "deployment", "--all", "-n", stack.namespace, f"--replicas={replicas}")

    scale(0)
    try:
        yield
    finally:
        scale(1)
        stack.kubectl("wait", "deployment", "--all", "-n", stack.namespace, "--for=condition=Available", "--timeout=5m")


def cell(figures):
    return "{:.1f} / {:.1f}".format(*figures) if figures else ""


def plot(walls, file):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 6), layout="constrained")
    axes = figure.subplots()
    for place, (name, colour) in enumerate(zip(walls, ("#0b6bcb", "#777777", "#c4c4c4"), strict=False)):
        rows = [row + 0.27 * (place - 1) for row in range(len(WORK))]
        axes.bar_label(axes.barh(rows, walls[name], 0.27, label=name, color=colour), fmt="%.1f", padding=3, size=8)
    axes.set_yticks(range(len(WORK)), [work.replace("`", "") for work in WORK])
    axes.set(xlabel="Seconds from trigger to success")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(file, dpi=100)
    print(f"\nThe plot is {file.relative_to(ROOT)}.")


def compare_with_stock(stack, on_podyard, sections):
    ours = {dag_id: on_podyard(dag_id) for dag_id, _ in WORK.values()}
    stock = {}
    with podyard_stopped(stack):
        for name, (section, settings, for_tasks, dag_ids) in BASELINES.items():
            if section in sections:
                with baseline.running(stack, settings, for_tasks) as airflow:
                    measure(stack, airflow, baseline.NAME, WARM_UP, runs=1)
                    stock[name] = {dag_id: measure(stack, airflow, baseline.NAME, dag_id) for dag_id in dag_ids}

    print(f"\n| Wall / CPU seconds, median of {RUNS} | Podyard | {' | '.join(stock)} | Against tuned |")
    print("|---" * (len(stock) + 3) + "|")
    for work, (dag_id, stock_id) in WORK.items():
        tuned = stock.get("Stock, tuned", {}).get(stock_id)
        ratio = tuned and "{:.2f}x / {:.2f}x".format(*(a / b for a, b in zip(tuned, ours[dag_id], strict=True)))
        cells = [cell(ours[dag_id]), *(cell(figures.get(stock_id)) for figures in stock.values()), ratio or ""]
        print(f"| {work} | {' | '.join(cells)} |", flush=True)
    walls = {"Podyard": [ours[dag_id][0] for dag_id, _ in WORK.values()]}
    for name in ("Stock, tuned", "Stock, defaults"):
        if name in stock:
            walls[name] = [stock[name][dag_id][0] for _, dag_id in WORK.values()]
    plot(walls, STATE / "performance.png")


def measure_shapes(stack, on_podyard):
    shapes = {work: on_podyard(dag_id, runs=1) for work, dag_id in SHAPES.items()}
    with many_dag_files(stack):
        for work in ("Chain of 5 Python tasks, on the runner", "Chain of 5 Python tasks, in pods"):
            shapes[f"{work}, among 1,000 DAG files"] = on_podyard(WORK[work][0])
    print("\n| Work on Podyard | Wall / CPU seconds |\n|---|---|")
    for work, figures in shapes.items():
        print(f"| {work} | {cell(figures)} |", flush=True)


def measure_patches(stack, on_podyard):
    """Both sides run on one install, whose pods mount the module that disables a patch."""
    speed_patches.publish(stack, TEAM)
    install(stack, [TEAM], speed_patches.VALUES)
    on_podyard("light_chain_5", runs=1)
    on = {dag_id: on_podyard(dag_id) for dag_id in dict.fromkeys(patch.dag_id for patch in speed_patches.PATCHES)}
    off = {}
    for component, patches in groupby(speed_patches.PATCHES, key=lambda patch: patch.component):
        for patch in patches:
            speed_patches.switch(stack, TEAM, component, patch.module)
            # A new scheduler is slow on its first run too.
            on_podyard("light_chain_5", runs=1)
            off[patch] = on_podyard(patch.dag_id)
        speed_patches.switch(stack, TEAM, component)
    print(f"\n| Patch, median of {RUNS} | DAG | With it, wall / CPU | Without it | Time saved |\n" + "|---" * 5 + "|")
    for patch, without in off.items():
        saved = "{:.0%} / {:.0%}".format(*(1 - a / b for a, b in zip(on[patch.dag_id], without, strict=True)))
        print(f"| `{patch.module}` | `{patch.dag_id}` | {cell(on[patch.dag_id])} | {cell(without)} | {saved} |")


def main():
    sections = set(os.environ.get("SECTIONS", "").split() or SECTIONS)
    if unknown := sections - set(SECTIONS):
        raise StackError(f"no section is named {', '.join(unknown)}; there are {', '.join(SECTIONS)}")
    stack = deploy.deploy(cluster.chosen(), for_tests=True)

    def on_podyard(dag_id, runs=RUNS):
        return measure(stack, stack.airflow, stack.team_namespace(TEAM), dag_id, runs)

    if "idle" in sections:
        for teams in (stack.teams, [TEAM]):
            install(stack, teams)
            print("Idle with {} team(s): {:.2f} cores, {:.0f} MiB\n".format(len(teams), *idle(stack)), flush=True)
    if sections & {"tuned", "defaults", "shapes"}:
        install(stack, [TEAM])
        on_podyard(WARM_UP, runs=1)
    if sections & {"tuned", "defaults"}:
        compare_with_stock(stack, on_podyard, sections)
    if "shapes" in sections:
        measure_shapes(stack, on_podyard)
    if "patches" in sections:
        measure_patches(stack, on_podyard)
