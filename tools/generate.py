"""`make generate`: writes the chart's generated files, the references of values and commands, and the loaders' stub."""

import inspect
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_origin

import typer
import yaml
from kubernetes import client as k8s
from pydantic_core import to_jsonable_python

from podyard.cli import build_app
from podyard.settings import scopes, shared_rules
from podyard.settings.base import Section
from podyard.settings.chart_values import Values
from tools.docstrings import field_docstrings

_HEADER = "Made by `make generate` from operators/podyard/settings/."


def _fields(model: type[Section]) -> Iterator[tuple[str, str, Any, type[Section] | None]]:
    """Each field's key, comment and default, and the model of what it holds."""
    docstrings = field_docstrings(model)
    for name, field in model.model_fields.items():
        kinds = (field.annotation, *get_args(field.annotation))
        inner = next((k for k in kinds if not get_origin(k) and isinstance(k, type) and issubclass(k, Section)), None)
        default = ... if field.is_required() else field.get_default(call_default_factory=True, validated_data={})
        # A model whose fields need no comment, such as Kubernetes' resources, is shown as a value.
        yield (
            field.alias or name,
            docstrings.get(name, ""),
            default,
            inner if inner and field_docstrings(inner) else None,
        )


def _plain(value: Any) -> Any:
    if isinstance(value, Section):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else to_jsonable_python(value)


def _flow(value: Any) -> str:
    return "<required>" if value is ... else yaml.safe_dump([_plain(value)], default_flow_style=True, width=999)[1:-2]


def _yaml_lines(model: type[Section]) -> Iterator[str]:
    for key, comment, default, inner in _fields(model):
        yield from (f"# {line}" for line in comment.splitlines() if line)
        if inner and isinstance(default, Section) and inner.model_fields:
            yield f"{key}:"
            yield from (f"  {line}" for line in _yaml_lines(inner))
        elif len(_flow(default)) > 80 and isinstance(default, dict):
            yield f"{key}:"
            yield from (f"  {name}: {_flow(item)}" for name, item in default.items())
        else:
            yield f"{key}: {_flow(default)}"
            if inner and inner.model_fields:
                yield "  # It takes:" if default is None else "  # Each one takes:"
                yield from (f"  #   {line}" for line in _yaml_lines(inner))
        if model is Values:
            yield ""


def _reference_rows(model: type[Section], prefix: str = "") -> Iterator[str]:
    for key, comment, default, inner in _fields(model):
        nested = inner is not None and isinstance(default, Section)
        if comment or not nested:
            shown = "" if nested or len(_flow(default)) > 80 else f"`{_flow(default)}`"
            yield f"| `{prefix}{key}` | {shown} | {' '.join(comment.split()).replace('|', '&#124;')} |"
        if inner:
            step = "[]." if isinstance(default, list) else ".*." if isinstance(default, dict) else "."
            yield from _reference_rows(inner, prefix + key + step)


def _command_pages(command: Any, name: str) -> Iterator[str]:
    if hasattr(command, "commands"):
        for word, inner in sorted(command.commands.items()):
            yield from _command_pages(inner, f"{name} {word}")
        return
    rows, words = [], [name]
    for each in command.params:
        if each.param_type_name == "argument":
            words.append(each.name.upper() if each.required else f"[{each.name.upper()}]")
        shown = words[-1].strip("[]") if each.param_type_name == "argument" else ", ".join(each.opts)
        default = "required" if each.required else f"`{each.default}`" if each.default else ""
        rows.append(f"| `{shown}` | {default} | {(each.help or '').replace('|', '&#124;')} |")
    table = ["| Takes | Default | Meaning |", "|---|---|---|", *rows]
    yield "\n".join([f"## `{' '.join(words)}`", "", inspect.cleandoc(command.help), "", *table, ""])


_SCALARS = {"str": "string", "datetime": "string", "int": "number", "float": "number", "bool": "bool", "object": "any"}
_QUANTITIES = {"limits": "{}any", "requests": "{}any", "overhead": "{}any", "sizeLimit": "any", "divisor": "any"}
"""The client declares a quantity as a string, but Kubernetes also takes a number."""


def _schema_type(declared: str, types: dict[str, dict[str, str]]) -> str:
    """Translates a type of the Kubernetes client for templates/validate.yaml, and adds its models to `types`."""
    if container := re.fullmatch(r"(List\[|Dict\[str, )(.+)\]", declared):
        return ("[]" if container[1] == "List[" else "{}") + _schema_type(container[2], types)
    if declared in _SCALARS:
        return _SCALARS[declared]
    name, model = declared.replace("V1", "", 1), getattr(k8s, declared)
    if name not in types:
        types[name] = {}
        for attribute, key in model.attribute_map.items():
            types[name][key] = _QUANTITIES.get(key) or _schema_type(model.openapi_types[attribute], types)
    return name


def _pod_schema() -> str:
    """The fields of a pod template and of every type within it, with one type on each line."""
    types: dict[str, dict[str, str]] = {}
    _schema_type("V1PodTemplateSpec", types)
    lines = (f'"{name}":{json.dumps(types[name], separators=(",", ":"))}' for name in sorted(types))
    return "{\n" + ",\n".join(lines) + "\n}\n"


def generated() -> dict[str, str]:
    schema = Values.model_json_schema()
    schema["properties"]["global"] = {"type": "object"}  # Helm adds it when this is a subchart
    # Helm drops a key that has no value, and a production install would then run as `dev`.
    schema["required"] = ["environment"]
    reference = ["# Chart values", "", f"<!-- {_HEADER} -->", "", "Helm refuses a key that is not listed here.", ""]
    reference += ["| Key | Default | Meaning |", "|---|---|---|", *_reference_rows(Values), ""]
    commands = ["# Commands\n", "<!-- Made by `make generate` from operators/podyard/cli/commands/. -->\n"]
    by_component = {component: scopes.scope_of(component) for component in scopes.COMPONENTS}
    return {
        "charts/podyard/files/scopes.yaml": f"# {_HEADER}\n{yaml.safe_dump(by_component)}",
        "charts/podyard/files/rules.yaml": f"# {_HEADER}\n{yaml.safe_dump(_plain(shared_rules.FOR_THE_CHART))}",
        "charts/podyard/files/pod-schema.json": _pod_schema(),
        "docs/cli.md": "\n".join([*commands, *_command_pages(typer.main.get_command(build_app()), "podyard")]),
        "charts/podyard/values.yaml": "\n".join([f"# {_HEADER}", "", *_yaml_lines(Values)]),
        "charts/podyard/values.schema.json": json.dumps(schema, indent=1) + "\n",
        "docs/values.md": "\n".join(reference),
    }


if __name__ == "__main__":
    from tools import operator_stub  # It imports Airflow, which the tests of the other files do not need.

    for path, text in (generated() | {operator_stub.PATH: operator_stub.stub()}).items():
        Path(path).write_text(text, encoding="utf-8")
