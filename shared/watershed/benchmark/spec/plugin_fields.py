"""Validators for the fields of a spec that name or configure a plugin."""

from typing import Any

from pydantic import AfterValidator, ValidationInfo

from watershed import plugins
from watershed.errors import WatershedError


def make_name_validator(kind: str) -> AfterValidator:
    """Return a validator that accepts only the name of an installed plugin of `kind`."""

    def validate_name(name: str) -> str:
        try:
            plugins.check_plugin_name(kind, name)
        except WatershedError as error:
            raise ValueError(error) from error
        return name

    return AfterValidator(validate_name)


def make_params_validator(kind: str, name_field: str = "name") -> AfterValidator:
    """Return a validator that checks a plugin's parameters against its schema, and applies defaults.

    The plugin is of `kind`, and the sibling field `name_field` holds its name.
    """

    def validate_params(params: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        name = info.data.get(name_field)
        # The name is absent if it failed validation, which is reported separately.
        if not name:
            return params
        return dict(plugins.load(kind, name).model_validate(params).model_dump())

    return AfterValidator(validate_params)
