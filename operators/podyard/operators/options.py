"""Loader options whose value is known only when the task runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from podyard.operators.secret_injection import Reference

if TYPE_CHECKING:
    from airflow.sdk import Context

    from podyard.authoring.variables import RunValues


@dataclass
class Var:
    """What `vars_from` would find for `key`: in the run's conf, else the DAG's Variable, else `default`."""

    key: str
    default: Any = None

    template_fields: ClassVar = ("default",)


@dataclass
class LookBack:
    """The moment that a span such as `7d` lies before the end of the run's interval, as ISO 8601 or in `format`.

    A `Var` may give the span. A value that is no span, such as a date from the run's conf, is left as it is.
    """

    span: Any
    format: str | None = None

    template_fields: ClassVar = ("span",)


class Filler:
    """Puts values in place of the markers within an option."""

    def __init__(self, context: "Context") -> None:
        self._context = context

    def fill(self, value: Any) -> Any:
        if isinstance(value, Var):
            return self.fill(self._run.get(value.key, value.default))
        if isinstance(value, LookBack):
            return self._look_back(value)
        if isinstance(value, Reference):
            return value.fetch()
        if isinstance(value, Mapping):
            filled = {name: self.fill(each) for name, each in value.items()}
            # A Var with no value leaves its option out. A None that the author wrote stays: it may be JSON's null.
            return {name: each for name, each in filled.items() if each is not None or value[name] is None}
        if isinstance(value, list | tuple):
            return [self.fill(each) for each in value]
        return value

    @cached_property
    def _run(self) -> "RunValues":
        from podyard.authoring.variables import RunValues

        return RunValues.of(self._context)

    def _look_back(self, marker: LookBack) -> Any:
        from podyard.authoring.variables import look_back

        span = self.fill(marker.span)
        moment = look_back(span, self._context) or span
        if not isinstance(moment, datetime):
            return moment
        return moment.strftime(marker.format) if marker.format else moment.isoformat()


def with_look_backs(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are moments also take a span."""
    moments = [name for name in ("since", "before") if name in options]
    if not moments:
        return dict(options)
    from podyard.authoring.variables import is_span

    spans = [name for name in moments if is_deferred(options[name]) or is_span(options[name])]
    return {**options, **{name: LookBack(options[name]) for name in spans}}


def is_deferred(value: Any) -> bool:
    """A marker, a template or another task's result."""
    if isinstance(value, str):
        return "{{" in value or "{%" in value
    return isinstance(value, Var | LookBack | Reference) or hasattr(value, "iter_references")
