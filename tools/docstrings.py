"""Reads the docstrings of a model's fields. Pydantic could, but it would parse the source in every task process."""

import ast
import inspect
import textwrap
from itertools import pairwise

from pydantic import BaseModel


def field_docstrings(model: type[BaseModel]) -> dict[str, str]:
    found = {}
    for cls in (cls for cls in model.__mro__ if issubclass(cls, BaseModel) and cls is not BaseModel):
        definition = ast.parse(textwrap.dedent(inspect.getsource(cls))).body[0]
        for pair in pairwise(getattr(definition, "body", [])):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    found[name] = inspect.cleandoc(text)
    return found
