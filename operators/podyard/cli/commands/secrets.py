"""`podyard secrets policy` and `podyard secrets check`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(name="secrets", help="Set up and check Vault and Google Secret Manager.", no_args_is_help=True)

_VALUES = typer.Option("--values", "-f", exists=True, dir_okay=False, help="Helm values. A later file overrides.")
Release = Annotated[str, typer.Option(help="The Helm release's name.")]


@app.command()
def policy(
    values: Annotated[list[Path], _VALUES],
    release: Release = "podyard",
    namespace: Annotated[str, typer.Option(help="The Helm release's namespace.")] = "podyard",
    cluster_project: Annotated[str, typer.Option(help="The GKE cluster's project, if not the secrets' own.")] = "",
) -> None:
    """Print a shell script that gives each team its own secrets and the shared ones."""
    from podyard.secrets.policy import script
    from podyard.settings import Settings

    with _exit_on_error():
        typer.echo(script(Settings.from_values(values, release=release, namespace=namespace), cluster_project))


@app.command()
def check(
    name: Annotated[str, typer.Argument(help="A connection id or a Variable's key.")],
    values: Annotated[list[Path] | None, _VALUES] = None,
    team: Annotated[str | None, typer.Option(help="The team to look up as. Default: the pod's own team.")] = None,
    release: Release = "podyard",
) -> None:
    """Show where a secret is found, without its value. Exits with 1 if it is absent, and with 2 on an error."""
    from podyard.secrets.check import explain
    from podyard.settings import Settings, current, own_team

    with _exit_on_error():
        settings = Settings.from_values(values, release=release) if values else current()
        team = team or own_team() or (settings.teams[0].name if len(settings.teams) == 1 else None)
        if team is None:
            raise LookupError(f"choose a --team: {', '.join(team.name for team in settings.teams)}")
        report, status = explain(settings, settings.team(team).name, name)
    typer.echo(report)
    raise typer.Exit(status)


@contextmanager
def _exit_on_error() -> Iterator[None]:
    from pydantic import ValidationError
    from yaml import YAMLError

    from podyard.secrets.errors import SecretError

    try:
        yield
    except (SecretError, LookupError, ValidationError, YAMLError) as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(2) from None
