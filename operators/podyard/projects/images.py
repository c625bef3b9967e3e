"""Reads the name of a project's own image, which the build writes into the project's folder."""

from pathlib import Path

IMAGE_FILE = "podyard-image"
BUILD_FILE = "podyard-build.json"
"""This file marks the top of a built `dags/` folder, and of every bundle."""


def project_image(folder: Path) -> str | None:
    file = folder / IMAGE_FILE
    return file.read_text().strip() if file.is_file() else None
