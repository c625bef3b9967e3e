"""Reads a load's spec from a JSON or YAML file."""

import json
import re
from pathlib import Path
from typing import Any

from podyard.loaders.errors import TerminalError

# Only these JSON-like scalars get a type. YAML 1.1 would read `NO` as false, `0123` as octal and `1.10` as 1.1.
_TYPED_SCALARS = {
    "null": r"null|~|",
    "bool": r"true|false",
    "int": r"0|-?[1-9][0-9]*",
    "float": r"-?(0|[1-9][0-9]{0,6})\.(?!000)[0-9]{0,7}[1-9]",
    "merge": r"<<",
}


def read_spec_file(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        fields = json.loads(text) if path.suffix == ".json" else _read_yaml(text)
    except (OSError, ValueError) as error:
        raise TerminalError(f"cannot read the spec {path}: {error}") from None
    if not isinstance(fields, dict):
        raise TerminalError(f"the spec {path} must be a mapping")
    return {str(key): value for key, value in fields.items()}


def _read_yaml(text: str) -> Any:
    import yaml

    resolvers = [(f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{pattern})$")) for tag, pattern in _TYPED_SCALARS.items()]

    class Loader(yaml.SafeLoader):
        yaml_implicit_resolvers = {None: resolvers}

    try:
        return yaml.load(text, Loader)
    except yaml.YAMLError as error:
        # PyYAML's own message quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        raise ValueError(f"bad YAML on line {mark.line + 1}" if mark else "bad YAML") from None
