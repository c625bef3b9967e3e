"""`podyard load`: one load, anywhere."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def load(
    source: Annotated[
        str | None, typer.Argument(help="A path or glob, or an s3, gs, http(s), rest+http(s), smb or imaps URL.")
    ] = None,
    dest: Annotated[
        str | None, typer.Argument(help="A folder, s3:// or gs:// URL for Parquet, or a postgresql:// URL.")
    ] = None,
    table: Annotated[str | None, typer.Option(help="The PostgreSQL table: name or schema.name.")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Any field of the spec, such as encoding=cp1251."),
    ] = None,
    spec: Annotated[Path | None, typer.Option(help="A YAML or JSON spec. The other arguments override it.")] = None,
    result_file: Annotated[
        Path | None, typer.Option(help="Also write the result or the error here, as at most 4 KB of JSON.")
    ] = None,
) -> None:
    """Load files, mail or an API into Parquet or PostgreSQL, exactly once."""
    from podyard.loaders.command import run_command

    options = [*([f"table={table}"] if table is not None else []), *(settings or [])]
    raise typer.Exit(run_command(source, dest, options, spec, result_file))
