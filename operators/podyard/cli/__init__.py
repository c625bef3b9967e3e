"""The `podyard` command. Each module in `commands` adds its own commands to `app`."""

import gc
import pkgutil
import sys
from importlib import import_module

import typer

from podyard.cli import commands


def build_app() -> typer.Typer:
    # Typer's own tracebacks print local variables, and those may be secrets.
    app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, add_completion=False)
    app.callback(help="Apache Airflow 3 on Kubernetes for several data teams.")(lambda: None)
    for module in pkgutil.iter_modules(commands.__path__):
        app.add_typer(import_module(f"{commands.__name__}.{module.name}").app)
    return app


def main() -> None:
    # Garbage collection runs less often, because imports and parsed records create many objects and few cycles.
    gc.set_threshold(100_000)
    try:
        build_app()()
    except ModuleNotFoundError as error:
        sys.exit(
            f"Error: {error}. Commands for DAGs need podyard[airflow], and secret stores need podyard[vault,google]."
        )
