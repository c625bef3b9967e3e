"""`podyard run`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def run(
    dag_id: str,
    conf: Annotated[str, typer.Option(help="The run's conf, as a JSON object.")] = "{}",
    date: Annotated[str | None, typer.Option(help="The logical date, such as 2026-03-29. Default: now.")] = None,
    skip: Annotated[list[str] | None, typer.Option(help="A task to treat as done without running it.")] = None,
    retries: Annotated[bool, typer.Option("--retries", help="Retry as on the cluster, without the delay.")] = False,
    alerts: Annotated[bool, typer.Option("--alerts", help="Send the team's failure alerts.")] = False,
    dags: Annotated[Path, typer.Option(help="The DAG folder of all teams.")] = Path("dags"),
    values: Annotated[
        list[Path] | None,
        typer.Option("--values", "-f", envvar="PODYARD_VALUES", help="The chart's values: policies and secret stores."),
    ] = None,
    env: Annotated[str | None, typer.Option(help="The environment, if not that of the values.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print each task's state and result as JSON.")] = False,
) -> None:
    """Run one DAG on this machine, with loaders as local processes. Logs go to stderr."""
    import json
    from datetime import datetime

    from podyard.devtools import run as local
    from podyard.devtools.workspace import UsageError

    try:
        parsed = json.loads(conf)
    except ValueError as error:
        raise typer.BadParameter(f"not valid JSON: {error}", param_hint="--conf") from None
    if not isinstance(parsed, dict):
        raise typer.BadParameter('must be a JSON object, such as {"date_from": "7d"}', param_hint="--conf")
    try:
        date = date and datetime.fromisoformat(date).isoformat()
    except ValueError:
        raise typer.BadParameter("write it as 2026-03-29 or 2026-03-29T06:00", param_hint="--date") from None
    try:
        outcome = local.run(dags, dag_id, local.Options(parsed, date, skip or [], retries, alerts), values or [], env)
    except UsageError as error:
        typer.echo(error, err=True)
        raise typer.Exit(2) from None

    lines = [f"{task['state']:<16}{name}" for name, task in outcome["tasks"].items()]
    lines.append(f"{dag_id}: {outcome['state']}")
    typer.echo(json.dumps(outcome, indent=2) if as_json else "\n".join(lines))
    raise typer.Exit(0 if outcome["state"] == "success" else 1)
