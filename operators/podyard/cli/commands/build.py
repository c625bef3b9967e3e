"""`podyard build`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def build(
    env: Annotated[str, typer.Option(help="The environment whose settings to take from each config.yml.")],
    tag: Annotated[str, typer.Option(help="The tag of the project images.")],
    dags: Annotated[Path, typer.Argument(help="The folder to build.")] = Path("dags"),
    output: Annotated[Path, typer.Option(help="The output folder. A failed build leaves it unchanged.")] = Path(
        "build"
    ),
    values: Annotated[
        list[Path] | None,
        typer.Option("--values", "-f", exists=True, dir_okay=False, help="The chart's values: teams and images."),
    ] = None,
    registry: Annotated[
        str | None, typer.Option(help="The registry for project images, if not images.registry.")
    ] = None,
    pin: Annotated[
        list[str] | None, typer.Option(help="IMAGE@DIGEST of a pushed project image. Tasks then use this digest.")
    ] = None,
) -> None:
    """Turn dags/ into build/, and print the project images to build as JSON."""
    import json

    import yaml

    from podyard.projects.build import BuildError, ImageNames, replace_build
    from podyard.settings import Settings, current

    try:
        base = Settings.from_values(values) if values else current()
        settings = Settings.model_validate(dict(base) | {"environment": env})
        names = ImageNames(tag, registry, dict(image.partition("@")[::2] for image in pin or []))
        images = replace_build(dags, output, settings, names, teams_are_known=bool(values))
    except (BuildError, OSError, ValueError, yaml.YAMLError) as error:
        typer.echo(f"{error}\nNothing was built.", err=True)
        raise typer.Exit(1) from None
    listed = [{"image": image, "context": str(output / folder)} for image, folder in images]
    typer.echo(json.dumps({"images": listed}, indent=2))
