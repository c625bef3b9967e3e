"""Run the reference DAGs, and tell the user what came of it."""

from tests.stack.airflow import Run
from tests.stack.shell import step
from tests.stack.stack import Stack

# Each loader DAG's project, and the table that it fills.
LOADS = {"sales_csv": "sales", "ledger_smb": "ledger", "statements_email": "statements", "rates_rest": "rates"}


def run_loads(stack: Stack) -> dict[str, Run]:
    """By table."""
    with stack.explained(stack.namespace, *map(stack.team_namespace, stack.teams)):
        with step("Triggering the reference DAGs"):
            runs = {table: stack.start_dag(f"data_engineering__{project}__load") for project, table in LOADS.items()}
        for run in runs.values():
            with step(f"Running {run.dag_id}"):
                run.wait(timeout=420)
    return runs


def summary(stack: Stack, runs: dict[str, Run]) -> str:
    lines = ["", f"{'Table':<12}{'Rows loaded':>12}{'Rows in all':>13}"]
    for table, run in runs.items():
        result, [(total,)] = run.xcom("load"), stack.warehouse(f"SELECT count(*) FROM {table}")
        note = "" if result["status"] == "loaded" else f"   ({result['status'].replace('_', ' ')})"
        lines.append(f"{table:<12}{result['rows']:>12}{total:>13}{note}")
    kubeconfig = f"--kubeconfig {stack.cluster.kubeconfig} " if stack.cluster.kubeconfig else ""
    lines += [
        "",
        f"Airflow    {stack.url}",
        f"Login      {stack.airflow.username} / {stack.airflow.password}",
        f"Pods       .tools/bin/kubectl {kubeconfig}--context {stack.cluster.context} get pods -A",
        "Remove it  make down",
    ]
    return "\n".join(lines)
