"""Reads a call's parameters exactly as Airflow's routes do."""

from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError
from starlette.exceptions import HTTPException

_INTEGER: TypeAdapter[int] = TypeAdapter(Annotated[int, Field(ge=0, lt=2**31)])


def as_integer(value: object, name: str) -> int:
    """Accepts all spellings that pydantic does, such as "1" and 1.0, so that a rule checks what Airflow then uses."""
    try:
        return _INTEGER.validate_python(value)
    except ValidationError:
        raise HTTPException(422, f"`{name}` must be an integer from 0 to {2**31 - 1}.") from None
