"""Lists the inputs of Podyard's three images, and copies them into a build context."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from podyard.distribution import PACKAGE, PROJECT_FILES


@dataclass(frozen=True)
class ImageSpec:
    name: str
    dockerfile: str
    inputs: dict[str, Path]
    """The source of each path in the build context."""
    secrets: dict[str, Path] = field(default_factory=dict)

    @contextmanager
    def build_context(self) -> Iterator[Path]:
        """Yields a temporary folder with a copy of the inputs, which any UID can read whatever the umask is."""
        with tempfile.TemporaryDirectory() as folder:
            context = Path(folder)
            (context / "dags").mkdir()  # The Airflow image copies this folder, also if no DAGs are given.
            for name, source in self.inputs.items():
                (context / name).parent.mkdir(parents=True, exist_ok=True)
                if source.is_dir():
                    # A link is copied as a link. Following it could put a file from outside the folder in the image.
                    ignore = shutil.ignore_patterns("__pycache__", ".git")
                    shutil.copytree(source, context / name, symlinks=True, ignore=ignore, dirs_exist_ok=True)
                else:
                    shutil.copy(source, context / name)
            for path in context.rglob("*"):
                if not path.is_symlink():
                    path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
            yield context


def podyard_images(
    dags: Path | None = None,
    requirements: Path | None = None,
    netrc: Path | None = None,
    *,
    project_files: Path = PROJECT_FILES,
    package: Path = PACKAGE,
) -> list[ImageSpec]:
    common = {name: project_files / name for name in ("charts", "images", "pyproject.toml", "uv.lock")}
    common["operators/podyard"] = package
    optional = {"dags": dags, "images/airflow/requirements.txt": requirements}
    airflow = common | {name: source for name, source in optional.items() if source}
    return [
        ImageSpec("airflow", "images/airflow/Dockerfile", airflow, {"netrc": netrc} if netrc else {}),
        ImageSpec("loader", "images/loader/Dockerfile", common),
        ImageSpec("postgres", "images/postgres/Dockerfile", {"images/postgres": project_files / "images/postgres"}),
    ]
