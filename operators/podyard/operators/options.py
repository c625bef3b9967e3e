"""`Var` and `LookBack`, which stand for an option's value until the task runs, and the code that resolves them."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

from podyard.operators.secret_injection import SecretReference

if TYPE_CHECKING:
    from airflow.sdk import Context

Fields = dict[str, Any]


@dataclass
class Var:
    """The value of `key` in the run's conf, else in the DAG's Variable, else `default`, as for `vars_from`."""

    key: str
    default: Any = None

    template_fields: ClassVar = ("default",)


@dataclass
class LookBack:
    """The end of the run's data interval minus a span such as `7d`, as ISO 8601 or in the strftime `format`.

    A `Var` may give the span. A value that is not a span, such as a date from the run's conf, is left as it is.
    """

    span: Any
    format: str | None = None

    template_fields: ClassVar = ("span",)


def resolve(options: Fields, context: "Context") -> Fields:
    """Replaces each `Var`, `LookBack`, `FromSecret` and `FromConnection`, at any depth, with its value."""
    from podyard.authoring.variables import RunValues, look_back

    run_values = cache(lambda: RunValues.of(context))

    def value_of(value: Any) -> Any:
        if isinstance(value, Var):
            return value_of(run_values().get(value.key, value.default))
        if isinstance(value, LookBack):
            span = value_of(value.span)
            if not isinstance(start := look_back(span, context) or span, datetime):
                return start
            return start.strftime(value.format) if value.format else start.isoformat()
        if isinstance(value, SecretReference):
            return value.fetch()
        if isinstance(value, Mapping):
            resolved = {name: value_of(each) for name, each in value.items()}
            # A Var with no value leaves its option out. A None that the author wrote stays: it may be JSON's null.
            return {name: each for name, each in resolved.items() if each is not None or value[name] is None}
        return [value_of(each) for each in value] if isinstance(value, list | tuple) else value

    return dict(value_of(with_look_backs(options)))


def with_look_backs(options: Fields) -> Fields:
    """Wraps `since` and `before` in a `LookBack` if they may be a span."""
    if not (names := options.keys() & {"since", "before"}):
        return options
    from podyard.authoring.variables import is_span

    spans = [name for name in names if is_deferred(options[name]) or is_span(options[name])]
    return options | {name: LookBack(options[name]) for name in spans}


def is_deferred(value: Any) -> bool:
    """Whether the value is known only at run time: a template, an XComArg, or an object that `resolve` replaces."""
    if isinstance(value, str):
        return "{{" in value or "{%" in value
    return isinstance(value, Var | LookBack | SecretReference) or hasattr(value, "iter_references")
