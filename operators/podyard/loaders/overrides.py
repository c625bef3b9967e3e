"""Builds a validated spec from a spec file's fields and from flat `key=value` options.

The spec's type annotations decide where a key belongs and how its value is parsed, so a new field needs no change here.
"""

import json
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from types import NoneType, UnionType
from typing import Annotated, Any, ForwardRef, Union, get_args, get_origin

from pydantic import BaseModel, JsonValue, SecretStr, ValidationError

from podyard.loaders.errors import TerminalError
from podyard.loaders.spec import LoadSpec

Fields = dict[str, Any]


def build_spec(fields: Mapping[str, Any], options: Mapping[str, Any]) -> LoadSpec:
    """Applies options such as `encoding` or `source.auth.token` to the nested fields, and validates the result."""
    nested = {key: value for key, value in fields.items() if key in LoadSpec.model_fields}
    # `kind` is applied first, because it decides which other keys its section has.
    ordered = sorted(options.items(), key=lambda option: option[0].rpartition(".")[2] != "kind")
    for key, value in [*((key, value) for key, value in fields.items() if key not in nested), *ordered]:
        nested = _assign(nested, LoadSpec, [*_section_of(key, nested), *key.split(".")], value, key)
    try:
        return LoadSpec.model_validate(nested)
    except ValidationError as error:
        problems = (
            f"{'.'.join(map(str, problem['loc'])) or 'spec'}: {problem['msg'].removeprefix('Value error, ')}"
            for problem in error.errors()
        )
        raise TerminalError("; ".join(problems)) from None


def _section_of(key: str, nested: Fields) -> tuple[str, ...]:
    """Returns the path of the spec's section that has a field named like the first part of the key."""
    name = key.partition(".")[0]
    if name in LoadSpec.model_fields:
        return ()
    sections = dict(_sections(nested))
    paths = [path for path, fields in sections.items() if name in fields]
    if name == "kind":
        return ("source",)
    if name == "storage" and (buckets := [path[:1] for path in sections if path[1:]]):
        paths = buckets
    if len(paths) > 1:
        raise TerminalError(f"{key} is ambiguous: write {' or '.join('.'.join([*path, key]) for path in paths)}")
    if not paths:
        raise _unknown(name, [*LoadSpec.model_fields, *(field for fields in sections.values() for field in fields)])
    return paths[0]


def _sections(nested: Fields) -> Iterator[tuple[tuple[str, ...], Fields]]:
    for name in ("read", "source", "destination", "checks"):
        given = _as_dict(nested.get(name))
        fields = _fields_of(LoadSpec.model_fields[name].annotation, given)
        yield (name,), fields
        if "storage" in fields and str(given.get("url") or given.get("path")).startswith(("s3://", "gs://")):
            yield (name, "storage"), _fields_of(fields["storage"], {})


def _assign(current: Any, annotation: Any, path: list[str], value: Any, key: str) -> Any:
    """Returns a copy of `current` with the value set at `path`."""
    if not path:
        return _parse(value, annotation, key) if isinstance(value, str) else value
    given = _as_dict(current)
    if fields := _fields_of(annotation, given):
        name, rest = path[0], path[1:]
        if name not in fields:
            raise _unknown(key, list(fields))
        return given | {name: _assign(given.get(name), fields[name], rest, value, key)}
    for choice in _members(annotation):
        if get_origin(choice) is dict:
            # A column's or a parameter's name may hold dots.
            return given | {".".join(path): _assign(None, get_args(choice)[1], [], value, key)}
    raise _unknown(key, [])


def _parse(text: str, annotation: Any, key: str) -> Any:
    """Parses text as JSON or as a list if the field needs that. Pydantic itself parses numbers, dates and booleans."""
    choices = {get_origin(choice) or choice for choice in _members(annotation)}
    takes_text = bool(choices & {str, SecretStr, JsonValue})
    has_models = bool(_fields_of(annotation, {}))
    opens_structure = (text.startswith("{") and (has_models or dict in choices)) or (
        text[:1] == "[" and list in choices
    )
    if opens_structure or annotation is JsonValue:
        try:
            return json.loads(text)
        except ValueError:
            if not takes_text:
                raise TerminalError(f"{key}: the value is not valid JSON") from None
    if takes_text:
        return text
    if text == "null" and NoneType in choices:
        return None
    if list in choices:
        return [part.strip() for part in text.split(",")]
    return {"kind": text} if has_models else text


def _fields_of(annotation: Any, given: Fields) -> Fields:
    """Returns the annotations of a model's fields. In a union, `given["kind"]` selects the model."""
    models = [choice for choice in _members(annotation) if isinstance(choice, type) and issubclass(choice, BaseModel)]
    chosen = [
        model for model in models if (kind := model.model_fields.get("kind")) and kind.default == given.get("kind")
    ]
    for model in chosen or models:
        if any(isinstance(field.annotation, ForwardRef) for field in model.model_fields.values()):
            model.model_rebuild()
    return {name: field.annotation for model in chosen or models for name, field in model.model_fields.items()}


def _members(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Annotated:
        return _members(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [choice for member in get_args(annotation) for choice in _members(member)]
    return [annotation]


def _as_dict(value: Any) -> Fields:
    return dict(value) if isinstance(value, Mapping | BaseModel) else {}


def _unknown(key: str, known: list[str]) -> TerminalError:
    close = get_close_matches(key.rpartition(".")[2], known, n=1)
    hint = f": did you mean {close[0]}?" if close else f": the options here are {', '.join(sorted(set(known)))}"
    return TerminalError(f"unknown option {key}{hint if known else ''}")
