"""Writes the chart and builds the images of the installed version, with no checkout."""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]
_IN_WHEEL = PACKAGE.with_name("podyard_files")
PROJECT_FILES = _IN_WHEEL if _IN_WHEEL.is_dir() else PACKAGE.parents[1]
"""The folder of `charts/`, `images/`, `pyproject.toml` and `uv.lock`. In an editable install it is the checkout."""


class DistributionError(Exception):
    """An image could not be built or pushed. The message names the cause."""
