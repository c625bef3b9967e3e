from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(name="secrets", help="Set up and check Vault and Google Secret Manager.", no_args_is_help=True)

ValuesFiles = Annotated[
    list[Path], typer.Option("--values", "-f", exists=True, dir_okay=False, help="Helm values; later files win.")
]
Release = Annotated[str, typer.Option(help="The Helm release's name.")]


@app.command()
def policy(values: ValuesFiles, release: Release = "podyard") -> None:
    """Print a shell script that gives each team its own secrets and the shared ones."""
    from podyard.secrets.policy import script
    from podyard.settings import Settings

    typer.echo(script(Settings.from_values(values, release=release)))
