"""A loader's flat options, sorted into the parts of a load's spec and checked against it."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from podyard.loaders.formats.options import ReadOptions
from podyard.loaders.sources.spec import FileSource, HttpSource, ImapSource, RestSource, SmbSource
from podyard.loaders.spec import LoadSpec
from podyard.operators.options import is_deferred

Fields = dict[str, Any]

_SOURCES: dict[str, type[BaseModel]] = {
    "file": FileSource,
    "http": HttpSource,
    "smb": SmbSource,
    "imap": ImapSource,
    "rest": RestSource,
}
_OF_THE_LOAD = LoadSpec.model_fields.keys() - {"source", "destination", "read", "rejects_file", "owner"}
_OF_A_TABLE = ("table", "lock_timeout")
SHARED_OPTIONS = frozenset({*_OF_THE_LOAD, *_OF_A_TABLE, *ReadOptions.model_fields, "destination"})


def spec_fields(options: Mapping[str, Any], source: Fields) -> Fields:
    """The spec without credentials. `source` is what the loader made of the options that are its own."""
    fields = _picked(options, _OF_THE_LOAD)
    if isinstance(fields.get("key"), str) and not is_deferred(fields["key"]):
        fields["key"] = [fields["key"]]
    destination = _picked(options, _OF_A_TABLE)
    if "destination" in options:
        destination |= {"kind": "parquet", "url": options["destination"]}
    return fields | {
        "source": source,
        "destination": {"kind": "postgres"} | destination,
        "read": _picked(options, ReadOptions.model_fields),
    }


def check_literals(fields: Fields) -> None:
    """Refuse what is wrong already while a DAG is parsed.

    Part by part, because pydantic checks how options fit together only if each is valid, and a template may not be.
    """
    stand_ins = {
        "source": {"kind": "file", "path": "x"},
        "destination": {"url": "postgresql://x/x"} | fields["destination"],
        "read": {},
    }
    parts: list[tuple[type[BaseModel], Fields]] = [
        (_SOURCES[fields["source"]["kind"]], fields["source"]),
        (ReadOptions, fields["read"]),
        (LoadSpec, fields | stand_ins),
    ]
    _raise([fault for model, part in parts for fault in _faults(model, part, _may_come_right)])


def check(fields: Fields) -> LoadSpec:
    _raise(list(_faults(LoadSpec, fields, lambda _: False)))
    return LoadSpec.model_validate(fields)


def _faults(model: type[BaseModel], fields: Fields, excused: Callable[[Any], bool]) -> Iterator[str]:
    try:
        model.model_validate(fields)
    except ValidationError as invalid:
        errors = invalid.errors()
    else:
        return
    for error in errors:
        unknown = error["type"] == "extra_forbidden"
        if unknown or not excused(error):
            location = error["loc"][1:] if error["loc"][:1] == ("read",) else error["loc"]
            location = location[2:] if location[:1] in (("source",), ("destination",)) else location
            message = "no such option" if unknown else error["msg"].removeprefix("Value error, ")
            yield f"{'.'.join(map(str, location))}: {message}" if location else message


def _may_come_right(error: Any) -> bool:
    value = error["input"]
    if error["type"] == "union_tag_invalid":
        return is_deferred(value.get("kind"))
    # A union fails once for each member, and the members for text see only that they got a dict or a list.
    if error["type"] in ("string_type", "literal_error") and isinstance(value, dict | list):
        return any(map(is_deferred, value.values() if isinstance(value, dict) else value))
    return is_deferred(value)


def _raise(faults: list[str]) -> None:
    if faults:
        raise ValueError("; ".join(faults))


def _picked(options: Mapping[str, Any], names: Collection[str]) -> Fields:
    return {name: options[name] for name in names if name in options}
