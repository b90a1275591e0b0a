"""The base class of every typed set of parameters."""

import re
import reprlib
from typing import Self

from pydantic import BaseModel, ConfigDict, ModelWrapValidatorHandler, ValidationError, model_validator
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from watershed.errors import format_suggestion

# The type of an error that a nested `Config` has already reworded.
_REWORDED_ERROR_TYPE = "explained"


class Config(BaseModel):
    """An immutable pydantic model that rejects unknown fields, infinities and NaN."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="wrap")
    @classmethod
    def _reword_errors(cls, data: object, handler: ModelWrapValidatorHandler[Self]) -> Self:
        """Validate `data`, and reformat each validation error with suggestions from the fields of `cls`."""
        try:
            return handler(data)
        except ValidationError as error:
            reworded_errors = [
                InitErrorDetails(
                    type=PydanticCustomError(
                        _REWORDED_ERROR_TYPE, "{text}", {"text": cls._format_error(details)}
                    ),
                    loc=details["loc"],
                    input=None,
                )
                for details in error.errors()
            ]
            raise ValidationError.from_exception_data(cls.__name__, reworded_errors) from None

    @classmethod
    def _format_error(cls, details: ErrorDetails) -> str:
        if details["type"] == _REWORDED_ERROR_TYPE:
            return details["msg"]
        value = reprlib.repr(details["input"])
        match details["type"]:
            case "value_error":
                return str(details["ctx"]["error"])
            case "extra_forbidden":
                return f"unknown field. {format_suggestion(details['loc'][-1], cls.model_fields)}"
            case "missing":
                return "this field is required. Add it."
            case "literal_error":
                valid_values = re.findall(r"'(.*?)'", details["ctx"]["expected"])
                return f"unknown value {value}. {format_suggestion(value, valid_values)}"
            case "model_type":
                return f"must be a mapping, got {value}. {format_suggestion('', cls.model_fields)}"
        return f"{details['msg'].removeprefix('Input ')}, not {value}."
