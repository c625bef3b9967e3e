"""`podyard check`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


@app.command()
def check(
    dags: Annotated[Path, typer.Argument(help="The DAG folder of all teams.")] = Path("dags"),
    values: Annotated[
        list[Path] | None,
        typer.Option("--values", "-f", envvar="PODYARD_VALUES", help="The chart's values: teams and policies."),
    ] = None,
    env: Annotated[str | None, typer.Option(help="The environment, if not that of the values.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    graph: Annotated[bool, typer.Option("--graph", help="Print the links between DAGs as Mermaid.")] = False,
    pod: Annotated[
        tuple[str, str] | None, typer.Option(metavar="DAG_ID TASK_ID", help="Print the pod that a task would get.")
    ] = None,
    timeout: Annotated[float, typer.Option(min=0.1, help="Timeout for parsing one file, in seconds.")] = 30,
) -> None:
    """Find errors in DAGs before they reach the cluster. Exits with 1 on an error, but not on a warning."""
    import json
    from dataclasses import asdict

    import yaml

    from podyard.devtools import check as checks
    from podyard.devtools.workspace import UsageError

    try:
        report = checks.check(dags, values or [], env, timeout=timeout, pod_of=pod)
    except UsageError as error:
        typer.echo(error, err=True)
        raise typer.Exit(2) from None

    diagrams = {"graph": checks.links.mermaid(report.dags)} if graph else {}
    if as_json:
        findings = [asdict(finding) | {"file": str(dags / finding.file)} for finding in report.findings]
        listed = [{"dag_id": dag.dag_id, "team": dag.team, "file": str(dags / dag.file)} for dag in report.dags]
        result = {"version": 1, "ok": not report.errors, "findings": findings, "dags": listed, **diagrams}
        typer.echo(json.dumps(result | ({"pods": report.pods} if pod else {}), indent=2))
    else:
        errors, warnings = len(report.errors), len(report.findings) - len(report.errors)
        found = f"{_count(errors, 'error')}, {_count(warnings, 'warning')}"
        counts = f"{_count(report.files, 'file')}, {_count(len(report.dags), 'DAG')}: {found}"
        note = "" if values else ". With no --values, any folder of DAGs is a team, and the policies are the defaults"
        typer.echo("\n".join([*report.lines(), counts + note]), err=bool(graph or pod))
        for text in [*diagrams.values(), *(yaml.safe_dump(each, sort_keys=False) for each in report.pods)]:
            typer.echo(text)
    if pod and not report.pods:
        typer.echo(f"no DAG {pod[0]!r} with a task {pod[1]!r} was found", err=True)
        raise typer.Exit(2)
    raise typer.Exit(1 if report.errors else 0)
