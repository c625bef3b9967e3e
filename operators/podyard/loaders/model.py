"""The pydantic base class of every part of a load's spec."""

from pydantic import BaseModel, ConfigDict


class SpecModel(BaseModel):
    # The input is hidden in errors because it may be a password.
    model_config = ConfigDict(
        extra="forbid", frozen=True, hide_input_in_errors=True, defer_build=True, coerce_numbers_to_str=True
    )
