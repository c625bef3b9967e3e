"""Finds top-level imports that the base image lacks. The dag-processor parses every file in that image."""

from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from podyard.devtools.check.facts import CheckFinding, OutsideImport
from podyard.settings import Settings

BASE_REQUIREMENT = "podyard[airflow,vault,google,loaders]"
_REMEDY_WITH_OWN_IMAGE = "import it inside the task or, if the file defines no DAG, list the file in .airflowignore"


def findings(imports: list[OutsideImport], dags: Path, settings: Settings) -> Iterator[CheckFinding]:
    files = _installed_files([BASE_REQUIREMENT, *settings.pipelines.base_packages]) if imports else set()
    for each in imports:
        if each.origin not in files:
            own_image = dags.joinpath(*Path(each.file).parts[:2], "Dockerfile").is_file()
            remedy = _REMEDY_WITH_OWN_IMAGE if own_image else "add it to that image and to pipelines.basePackages"
            message = f"{each.module} is not in the base image, where this file is parsed: {remedy}"
            yield CheckFinding(each.file, each.line, "base-image", message, "error" if own_image else "warning")


def _installed_files(requirements: list[str]) -> set[str]:
    """Returns the files of these packages and of all their dependencies, as installed on this machine."""
    pending, seen = [Requirement(text) for text in requirements], set()
    files: set[str] = set()
    while pending:
        wanted = pending.pop()
        for extra in ["", *wanted.extras]:
            if (key := (canonicalize_name(wanted.name), extra)) in seen:
                continue
            seen.add(key)
            with suppress(metadata.PackageNotFoundError):
                package = metadata.distribution(wanted.name)
                # Most of Airflow's requirements are for other extras, and parsing them all takes a second.
                texts = [text for text in package.requires or [] if "extra" not in text or (extra and extra in text)]
                needs = map(Requirement, texts)
                pending += [need for need in needs if not need.marker or need.marker.evaluate({"extra": extra})]
                top, record = package.locate_file(""), package.read_text("RECORD") or ""
                files.update(f"{top}/{line.partition(',')[0]}" for line in record.splitlines())
    return files
