"""Builds `dags/` into the teams' bundles: fills in placeholders such as `__PROJECT_ID__` and names project images.

`podyard build` and the hub both use this module. It runs no DAG code.
"""

import json
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pathspec import GitIgnoreSpec

from podyard.projects import files, tree
from podyard.projects.files import File, Files
from podyard.projects.images import BUILD_FILE, IMAGE_FILE
from podyard.projects.layout import Layout
from podyard.projects.project import CONFIG_FILE, Project, ProjectError
from podyard.projects.tree import Part, Problem
from podyard.settings import Settings

FORMAT = 1
IGNORE_FILE = ".airflowignore"
_PLACEHOLDER = re.compile(rb"__(?:PROJECT_ID|PROJECT_BASE|IMAGE)__")
# Values are inserted into Python, SQL and YAML unescaped, so they may have no character that ends a string.
_PLAIN_VALUE = re.compile(r"[\w.:/@-]+")
_IMAGE_NAME = re.compile(r"[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*")
_UTF_16_BOMS = (b"\xff\xfe", b"\xfe\xff")


class BuildError(Exception):
    """An error that stops the whole build. An error in one project is a `Problem` instead."""


@dataclass(frozen=True)
class ImageNames:
    tag: str
    registry: str | None = None
    digests: Mapping[str, str] = field(default_factory=dict)
    """Maps an image reference to its digest. A tag such as `pr-7` moves, and a node would keep its cached image."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]{0,127}", self.tag, re.ASCII):
            raise BuildError(f"{self.tag!r} cannot be an image's tag: use letters, digits and _ . -")
        if self.registry and not re.fullmatch(r"[a-z0-9][a-z0-9_.:/-]*", self.registry):
            raise BuildError(f"{self.registry!r} cannot be a registry: use a-z, 0-9 and _ . - : /")
        for reference, digest in self.digests.items():
            if not re.fullmatch(r"sha256:[0-9a-f]{64}", digest):
                raise BuildError(f"cannot pin {reference}: write IMAGE@sha256:<64 hex digits>")


@dataclass
class BuildResult:
    images: list[tuple[str, str]]
    """The reference and the folder of each image that is still to be built."""
    unknown_teams: list[Problem]
    problems: list[Problem] = field(default_factory=list)


def marker(settings: Settings) -> File:
    """Returns the content of `BUILD_FILE`, which marks a folder as built."""
    return File(json.dumps({"format": FORMAT, "environment": settings.environment}).encode() + b"\n")


class Builder:
    """Builds each team's folder and the shared code separately, so that one team's errors or size affect no other."""

    def __init__(self, source: Path, settings: Settings, names: ImageNames | None = None) -> None:
        if not source.is_dir():
            raise BuildError(f"{source} is not a folder")
        self.root, self.settings, self.names = source.resolve(), settings, names
        self.images: list[tuple[str, str]] = []
        self._ignore_file = [IGNORE_FILE] if os.path.lexists(self.root / IGNORE_FILE) else []
        self.already_built = self._is_built()
        self.layout = Layout.of(self.root, [team.name for team in settings.teams], settings.dags.shared)

    def unknown_teams(self) -> list[Problem]:
        ignore = self._read(self._ignore_file).files.get(IGNORE_FILE, File(b""))
        ignored = GitIgnoreSpec.from_lines(re.sub(r"\s*#.*", "", ignore.data.decode(errors="replace")).splitlines())
        reason = (
            f"not delivered, as no team has this name: the chart's `teams` are {', '.join(self.layout.teams)}. "
            f"If it is shared code, name it in the chart's `dags.shared`; it may then hold no <project>/{CONFIG_FILE}"
        )
        return [Problem(name, reason) for name in self.layout.unknown if not ignored.match_file(f"{name}/")]

    def shared(self) -> Part:
        part = self._read([*self.layout.shared, *self._ignore_file])
        if not self.already_built:
            self._fill_outside_projects(part, list(part.files))
        return part

    def team(self, name: str) -> Part:
        part = self._read([entry for entry in self.layout.owned_by(name) if entry != BUILD_FILE])
        if self.already_built:
            return part
        by_project = defaultdict(list)
        for path in part.files:
            by_project[path.split("/")[1] if path.count("/") > 1 else ""].append(path)
        self._fill_outside_projects(part, by_project.pop("", []))
        # A project with problems is skipped: its config.yml may be a refused link, whose target no error may quote.
        unsafe = {problem.path.split("/")[1] for problem in part.problems if "/" in problem.path}
        for project, paths in by_project.items():
            if project not in unsafe:
                self._fill_project(part, Project(self.root, name, project), paths)
        return part

    def bundle(self, team: str, own: Files, shared: Files) -> Files:
        """Returns a team's bundle. Shared code is parsed only in the first team's, so a DAG in it is reported once."""
        folders = set() if team == self.layout.teams[0] else {path.split("/")[0] for path in shared if "/" in path}
        unparsed = {f"{folder}/{IGNORE_FILE}": File(b"*\n") for folder in folders}
        return shared | unparsed | own | {BUILD_FILE: marker(self.settings)}

    def _is_built(self) -> bool:
        file = self.root / BUILD_FILE
        if not file.exists():
            return False
        try:
            built = json.loads(b"" if file.is_symlink() else file.read_bytes())
            version, environment = built["format"], built["environment"]
        except (OSError, ValueError, LookupError, TypeError):
            raise BuildError(f"{BUILD_FILE} is not as `podyard build` wrote it") from None
        if version != FORMAT:
            raise BuildError(f"these DAGs were built in format {version}; this release reads format {FORMAT}")
        if environment != self.settings.environment:
            raise BuildError(f"these DAGs were built for {environment!r}, not for {self.settings.environment!r}")
        return True

    def _read(self, names: list[str]) -> Part:
        return tree.read(self.root, names, {*names, *self.layout.shared}, self.settings.dags.max_size_mb << 20)

    def _fill_outside_projects(self, part: Part, paths: list[str]) -> None:
        # A README may mention the placeholders.
        paths = [path for path in paths if not path.endswith(".md")]
        _fill(part, paths, {}, "this file is in no team's project")

    def _fill_project(self, part: Part, project: Project, paths: list[str]) -> None:
        folder, environment = f"{project.team}/{project.name}", self.settings.environment
        try:
            config = project.config(environment)
            image = config.image or self._own_image(project)
        except ProjectError as error:
            part.problems.append(Problem(error.file.relative_to(self.root).as_posix(), error.reason, error.line))
            return
        values = {
            "__PROJECT_ID__": config.project_id,
            "__PROJECT_BASE__": project.name,
            "__IMAGE__": image or self.settings.images.reference("airflow"),
        }
        _fill(part, paths, values, f"{folder}/config.yml gives no project_id for the environment {environment!r}")
        if image:
            part.files[f"{folder}/{IMAGE_FILE}"] = File(f"{image}\n".encode())

    def _own_image(self, project: Project) -> str | None:
        dockerfile, name = project.folder / "Dockerfile", f"{project.team}-{project.name}"
        if not dockerfile.is_file():
            return None
        if self.names is None:
            remedy = "deliver the output of `podyard build`, or set `image` in config.yml"
            raise ProjectError(dockerfile, f"its image must be built first: {remedy}")
        if not _IMAGE_NAME.fullmatch(name):
            raise ProjectError(dockerfile, f"{name!r} cannot name an image: use a-z, 0-9 and _ in the folder's name")
        reference = f"{(self.names.registry or self.settings.images.registry).rstrip('/')}/{name}:{self.names.tag}"
        self.images.append((reference, f"{project.team}/{project.name}"))
        return f"{reference}@{digest}" if (digest := self.names.digests.get(reference)) else reference


def _fill(part: Part, paths: list[str], values: dict[str, str | None], reason_if_missing: str) -> None:
    """Replaces the placeholders in these files, and records a problem for one that has no usable value."""
    usable = {key.encode(): value.encode() for key, value in values.items() if value and _PLAIN_VALUE.fullmatch(value)}
    for path in paths:
        data = part.files[path].data
        if data.startswith(_UTF_16_BOMS) and _PLACEHOLDER.search(data.replace(b"\0", b"")):
            part.problems.append(Problem(path, "placeholders cannot be replaced in UTF-16: save it as UTF-8"))
        if b"\0" in data:
            continue
        if missing := next((found for found in _PLACEHOLDER.finditer(data) if found[0] not in usable), None):
            key = missing[0].decode()
            reason = (
                f"{key} would be {values[key]!r}, but may hold only letters, digits and _ - . : / @"
                if values.get(key)
                else f"{key} has no value: {reason_if_missing}"
            )
            part.problems.append(Problem(path, reason, data.count(b"\n", 0, missing.start()) + 1))
        filled = _PLACEHOLDER.sub(lambda found: usable.get(found[0], found[0]), data)
        part.files[path] = part.files[path]._replace(data=filled)


def build(source: Path, target: Path, settings: Settings, names: ImageNames | None = None) -> BuildResult:
    """Builds into a new or empty folder. Writes whatever can be built, even if there are problems."""
    builder = Builder(source, settings, names)
    built = BuildResult(builder.images, builder.unknown_teams())
    files.write({BUILD_FILE: marker(settings)}, target)
    # Unknown teams are built too, because without the chart's values most teams are unknown.
    for team in [None, *builder.layout.teams, *builder.layout.unknown]:
        part = builder.team(team) if team else builder.shared()
        files.write(part.files, target)
        built.problems += part.problems
    return built


def build_bundle(source: Path, target: Path, settings: Settings, team: str, tag: str = "dev") -> list[Problem]:
    """Writes the bundle that the hub would deliver to one team, even if there are problems."""
    builder = Builder(source, settings, ImageNames(tag))
    own, shared = builder.team(team), builder.shared()
    files.write(builder.bundle(team, own.files, shared.files), target)
    return own.problems + shared.problems


def replace_build(
    source: Path, output: Path, settings: Settings, names: ImageNames, *, teams_are_known: bool
) -> list[tuple[str, str]]:
    """Replaces an earlier build with a complete new one. On any problem it raises and keeps the earlier build."""
    output = output.resolve()
    if output.is_relative_to(source.resolve()) or source.resolve().is_relative_to(output):
        raise BuildError(f"{output} and {source} lie within each other")
    if output.exists() and any(output.iterdir()) and not (output / BUILD_FILE).is_file():
        raise BuildError(f"{output} holds something other than an earlier build: remove it, or use --output")
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".podyard-") as scratch:
        built = build(source, Path(scratch, "new"), settings, names)
        if problems := built.problems + (built.unknown_teams if teams_are_known else []):
            raise BuildError("\n".join(f"{source}/{problem}" for problem in problems))
        if unused := names.digests.keys() - dict(built.images).keys():
            raise BuildError(f"cannot pin {', '.join(sorted(unused))}: no project has that image")
        if output.exists():
            output.rename(Path(scratch, "old"))
        Path(scratch, "new").rename(output)
    return built.images
