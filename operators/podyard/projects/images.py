"""A project with a Dockerfile runs its tasks in its own image. The build leaves the image's name in its folder."""

from pathlib import Path

IMAGE_FILE = "podyard-image"
BUILD_FILE = "podyard-build.json"
"""Marks the top of a built tree, and so of every bundle."""


def project_image(folder: Path) -> str | None:
    file = folder / IMAGE_FILE
    return file.read_text().strip() if file.is_file() else None
