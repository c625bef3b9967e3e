"""From a spec file's fields and flat `key=value` options to a validated spec.

The spec's own annotations say where a key belongs and whether its value is text, so a new field needs nothing here.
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
    """Lay options such as `encoding` or `source.auth.token` over the nested fields, and validate the whole."""
    nested = {key: value for key, value in fields.items() if key in LoadSpec.model_fields}
    # A part's kind decides which other keys it has.
    ordered = sorted(options.items(), key=lambda option: option[0].rpartition(".")[2] != "kind")
    for key, value in [*((key, value) for key, value in fields.items() if key not in nested), *ordered]:
        nested = _assign(nested, LoadSpec, [*_home_of(key, nested), *key.split(".")], value, key)
    try:
        return LoadSpec.model_validate(nested)
    except ValidationError as error:
        problems = (
            f"{'.'.join(map(str, problem['loc'])) or 'spec'}: {problem['msg'].removeprefix('Value error, ')}"
            for problem in error.errors()
        )
        raise TerminalError("; ".join(problems)) from None


def _home_of(key: str, nested: Fields) -> tuple[str, ...]:
    """The part of the spec that has a field by the key's first name."""
    name = key.partition(".")[0]
    if name in LoadSpec.model_fields:
        return ()
    parts = dict(_parts(nested))
    homes = [home for home, fields in parts.items() if name in fields]
    if name == "kind":
        return ("source",)
    if name == "storage" and (buckets := [home[:1] for home in parts if home[1:]]):
        homes = buckets
    if len(homes) > 1:
        raise TerminalError(f"{key} is ambiguous: write {' or '.join('.'.join([*home, key]) for home in homes)}")
    if not homes:
        raise _unknown(name, [*LoadSpec.model_fields, *(field for fields in parts.values() for field in fields)])
    return homes[0]


def _parts(nested: Fields) -> Iterator[tuple[tuple[str, ...], Fields]]:
    for name in ("read", "source", "destination", "checks"):
        given = _as_dict(nested.get(name))
        fields = _fields_of(LoadSpec.model_fields[name].annotation, given)
        yield (name,), fields
        if "storage" in fields and str(given.get("url") or given.get("path")).startswith(("s3://", "gs://")):
            yield (name, "storage"), _fields_of(fields["storage"], {})


def _assign(current: Any, annotation: Any, path: list[str], value: Any, key: str) -> Any:
    """A copy of `current` with the value at that path."""
    if not path:
        return _parse(value, annotation, key) if isinstance(value, str) else value
    given = _as_dict(current)
    if fields := _fields_of(annotation, given):
        name, rest = path[0], path[1:]
        if name not in fields:
            raise _unknown(key, list(fields))
        return given | {name: _assign(given.get(name), fields[name], rest, value, key)}
    for choice in _choices(annotation):
        if get_origin(choice) is dict:
            # A column's or a parameter's name may hold dots.
            return given | {".".join(path): _assign(None, get_args(choice)[1], [], value, key)}
    raise _unknown(key, [])


def _parse(text: str, annotation: Any, key: str) -> Any:
    """Text stays text unless the field needs structure. Pydantic itself reads numbers, dates and booleans."""
    choices = {get_origin(choice) or choice for choice in _choices(annotation)}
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
    """The annotations of a model's fields; for a union, those of the given kind."""
    models = [choice for choice in _choices(annotation) if isinstance(choice, type) and issubclass(choice, BaseModel)]
    chosen = [
        model for model in models if (kind := model.model_fields.get("kind")) and kind.default == given.get("kind")
    ]
    for model in chosen or models:
        if any(isinstance(field.annotation, ForwardRef) for field in model.model_fields.values()):
            model.model_rebuild()
    return {name: field.annotation for model in chosen or models for name, field in model.model_fields.items()}


def _choices(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Annotated:
        return _choices(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [choice for member in get_args(annotation) for choice in _choices(member)]
    return [annotation]


def _as_dict(value: Any) -> Fields:
    return dict(value) if isinstance(value, Mapping | BaseModel) else {}


def _unknown(key: str, known: list[str]) -> TerminalError:
    close = get_close_matches(key.rpartition(".")[2], known, n=1)
    hint = f": did you mean {close[0]}?" if close else f": the options here are {', '.join(sorted(set(known)))}"
    return TerminalError(f"unknown option {key}{hint if known else ''}")
