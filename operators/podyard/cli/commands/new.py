"""`podyard new`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def new(
    project: Annotated[str, typer.Argument(metavar="TEAM/PROJECT")],
    dags: Annotated[Path, typer.Option(help="The DAG folder of all teams.")] = Path("dags"),
) -> None:
    """Create a project with one working example DAG."""
    from podyard.devtools.new import new_project
    from podyard.devtools.workspace import UsageError

    try:
        folder, dag_id = new_project(dags, project)
    except UsageError as error:
        typer.echo(error, err=True)
        raise typer.Exit(2) from None
    typer.echo(f"Made {folder}. Try it: podyard run {dag_id}" + ("" if dags == Path("dags") else f" --dags {dags}"))
