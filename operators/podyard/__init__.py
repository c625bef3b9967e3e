"""Podyard's API for DAG authors.

Each name is imported on first use, so that the `podyard` command and the loader image do not import Airflow.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from podyard.authoring.pipeline import PipelineContext, make_pipeline
    from podyard.authoring.variables import vars_from

__all__ = ["PipelineContext", "make_pipeline", "vars_from"]

_MODULES = {
    "PipelineContext": "podyard.authoring.pipeline",
    "make_pipeline": "podyard.authoring.pipeline",
    "vars_from": "podyard.authoring.variables",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'podyard' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
