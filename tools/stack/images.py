"""Build an image from a snapshot of its inputs, tagged with their hash: the same inputs are never built twice."""

import hashlib
import os
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from tools.stack.builders import CACHE, Docker
from tools.stack.shell import ROOT, StackError, locked, step

PACKAGE = ("pyproject.toml", "uv.lock", "operators", "images/with-secrets", "images/with-ca")


@dataclass(frozen=True)
class Recipe:
    name: str
    dockerfile: str
    inputs: dict[str, Path]
    """Where each path of the build context comes from."""
    secrets: dict[str, Path] = field(default_factory=dict)
    programs: dict[str, Path] = field(default_factory=dict)
    """Inputs too large to copy and hash each time; their sizes stand for them."""


def product(
    dags: Path | None = None, requirements: Path | None = None, netrc: Path | None = None, *, root: Path = ROOT
) -> dict[str, Recipe]:
    """The three images of the checkout in `root`."""

    def from_repository(*paths: str) -> dict[str, Path]:
        return {path: root / path for path in paths}

    def recipe(name: str, inputs: dict[str, Path], **secrets: Path) -> Recipe:
        return Recipe(name, f"images/{name}/Dockerfile", from_repository(f"images/{name}") | inputs, secrets)

    airflow = from_repository(*PACKAGE) | {"dags": dags or root / "dags"}
    if requirements:
        airflow["images/airflow/requirements.txt"] = requirements
    return {
        "airflow": recipe("airflow", airflow, **({"netrc": netrc} if netrc else {})),
        "loader": recipe("loader", from_repository(*PACKAGE)),
        "postgres": recipe("postgres", {}),
    }


def build(recipe: Recipe, builder: Docker) -> str:
    """Return the image's local name."""
    for path in (*recipe.inputs.values(), *recipe.secrets.values()):
        if not path.exists():
            raise StackError(f"podyard-{recipe.name} needs {path}, which does not exist")
    with locked(CACHE / f"{recipe.name}.lock"), tempfile.TemporaryDirectory(dir=CACHE) as folder:
        context = Path(folder)
        _snapshot(recipe.inputs, context)
        image = f"localhost/podyard-{recipe.name}:{_digest(context, recipe.programs)}"
        if not builder.has(image):
            with step(f"Building podyard-{recipe.name}"):
                _snapshot(recipe.programs, context)
                builder.build(context, recipe.dockerfile, image, recipe.secrets)
    return image


def _snapshot(inputs: dict[str, Path], context: Path) -> None:
    for name, source in inputs.items():
        target = context / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            # Links stay links: following one could bake in a file from outside the folder.
            shutil.copytree(source, target, symlinks=True, ignore=shutil.ignore_patterns("__pycache__", ".git"))
        else:
            shutil.copy(source, target)
    for path in context.rglob("*"):  # Any UID must be able to read them, whatever the builder's umask.
        if not path.is_symlink():
            path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)


def _digest(context: Path, programs: dict[str, Path]) -> str:
    sizes = {name: file.stat().st_size for name, file in programs.items()}
    digest = hashlib.sha256(f"{os.environ.get('BASE_IMAGE')} {sizes}".encode())
    for path in sorted(context.rglob("*")):
        content = path.read_bytes() if path.is_file() and not path.is_symlink() else b""
        link = path.readlink() if path.is_symlink() else ""
        digest.update(f"{path.relative_to(context)} {path.lstat().st_mode} {link} {len(content)}\n".encode() + content)
    return digest.hexdigest()[:12]
