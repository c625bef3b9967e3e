"""A mypy plugin that lets a loader's option be a Jinja template, or a dict that is kept in a variable.

No annotation can accept `mode="{{ params.mode }}"` and still refuse `mode="apend"`. The stub of `podyard.operators` is
therefore strict, and this plugin turns off the check of such an argument.
"""

from collections.abc import Callable
from typing import Any

from mypy.nodes import ARG_STAR2, CallExpr, DictExpr, Expression, StrExpr
from mypy.plugin import FunctionSigContext, MethodSigContext, Plugin
from mypy.server.subexpr import get_subexpressions
from mypy.types import AnyType, CallableType, Instance, TypeOfAny, get_proper_type

_CONTAINERS = ("builtins.dict", "typing.Mapping")


class LoaderPlugin(Plugin):
    def get_function_signature_hook(self, fullname: str) -> Callable[[Any], CallableType] | None:
        """Matches the stub's classes and their methods, such as `podyard.operators.CsvLoader.partial`."""
        name = fullname.removeprefix("podyard.operators.")
        return _relax_signature if name != fullname and name[:1].isupper() else None

    get_method_signature_hook = get_function_signature_hook


def _relax_signature(context: FunctionSigContext | MethodSigContext) -> CallableType:
    def is_unchecked(value: Expression) -> bool:
        texts = (each.value for each in get_subexpressions(value) if isinstance(each, StrExpr))
        if any("{{" in text or "{%" in text for text in texts):
            return True
        kind = None if isinstance(value, DictExpr) else get_proper_type(context.api.get_expression_type(value))
        return isinstance(kind, Instance) and kind.type.fullname in _CONTAINERS

    signature, call = context.default_signature.with_unpacked_kwargs(), context.context
    if not isinstance(call, CallExpr):
        return signature
    unchecked = {name for name, value in zip(call.arg_names, call.args, strict=True) if name and is_unchecked(value)}
    if ARG_STAR2 in call.arg_kinds:  # mypy would compare the values of a `**` dict with every other parameter.
        unchecked |= {name for name in signature.arg_names if name and name not in call.arg_names}
    declared = zip(signature.arg_names, signature.arg_types, strict=True)
    types = [AnyType(TypeOfAny.special_form) if name in unchecked else kind for name, kind in declared]
    return signature.copy_modified(arg_types=types)


def plugin(version: str) -> type[Plugin]:
    return LoaderPlugin
