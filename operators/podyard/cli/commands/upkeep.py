import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from podyard.admin.upkeep.remote import Install

app = typer.Typer()

Namespace = Annotated[str, typer.Option("--namespace", "-n", help="The Helm release's namespace.")]
Release = Annotated[str, typer.Option(help="The Helm release's name.")]
Context = Annotated[str | None, typer.Option(help="The kubectl context, if not the current one.")]


class Keys(StrEnum):
    FERNET = "fernet"
    SIGNING = "signing"


@app.command()
def doctor(namespace: Namespace = "podyard", release: Release = "podyard", context: Context = None) -> None:
    """Check a live install, and name the remedy for each failure. Exits with 1 if there is one."""
    from podyard.admin.upkeep.doctor import check

    failed = False
    with _reaching(namespace, release, context) as install:
        for finding in check(install):
            typer.echo(finding)
            failed |= finding.level == "FAIL"
    raise typer.Exit(failed)


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(dir_okay=False, help="Where to write it.")],
    key: Annotated[Path, typer.Option(dir_okay=False, help="Where to save the key that opens it.")],
    namespace: Namespace = "podyard",
    release: Release = "podyard",
    context: Context = None,
) -> None:
    """Save a live install's database, keys, DAG versions, monitoring history and logs in one encrypted file."""
    from podyard.admin.upkeep import transfer

    with _reaching(namespace, release, context) as install:
        transfer.back_up(install, file, key)
    typer.echo(f"Wrote {file}. Keep {key} apart from it: that key opens this install's backups, scheduled ones too.")


@app.command()
def backups(namespace: Namespace = "podyard", release: Release = "podyard", context: Context = None) -> None:
    """List the scheduled backups in the install's bucket or on its hub's volume, oldest first."""
    with _reaching(namespace, release, context) as install, install.workshop("backups") as pod:
        pod.upkeep("list-backups", stdout=sys.stdout.buffer)


@app.command()
def restore(
    source: Annotated[str, typer.Argument(help="A file, or a name from `podyard backups`.")],
    key: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="The key that opens it, if not this install's.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Also if the install holds runs or connections.")] = False,
    paused: Annotated[bool, typer.Option("--paused", help="Pause every DAG, as for a rehearsal.")] = False,
    namespace: Namespace = "podyard",
    release: Release = "podyard",
    context: Context = None,
) -> None:
    """Put a backup in place of an install's database and keys. Airflow is stopped meanwhile."""
    from podyard.admin.upkeep import transfer

    with _reaching(namespace, release, context) as install:
        transfer.restore(install, source, key, *["--replace"] * replace, *["--paused"] * paused)


@app.command()
def rotate_keys(
    only: Annotated[Keys | None, typer.Option(help="Replace only these: `fernet` or `signing`.")] = None,
    wait_minutes: Annotated[float, typer.Option(min=0, help="How long to hold new tasks back for running ones.")] = 60,
    namespace: Namespace = "podyard",
    release: Release = "podyard",
    context: Context = None,
) -> None:
    """Replace the Fernet key while tasks run, then the signing keys once they have finished. Safe to run again."""
    with _reaching(namespace, release, context) as install, install.workshop("rotate-keys") as pod:
        if only != Keys.SIGNING:
            pod.upkeep("rotate-fernet", stdout=sys.stdout.buffer)
        if only != Keys.FERNET:
            pod.upkeep("rotate-signing", str(wait_minutes), stdout=sys.stdout.buffer)


@contextmanager
def _reaching(namespace: str, release: str, context: str | None) -> Iterator["Install"]:
    from podyard.admin.upkeep import UpkeepError
    from podyard.admin.upkeep.remote import Install

    try:
        yield Install(namespace, release, context)
    except (UpkeepError, OSError) as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(2) from None
