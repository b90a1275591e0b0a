"""The validated options of an audit."""

from datetime import date
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from watershed.common.config import Config
from watershed.common.defaults import DEFAULT_ALPHA, DEFAULT_SMALLEST_EFFECT
from watershed.common.fields import Name, PositiveInt
from watershed.ledger.protocol import TwinTest


class AuditOptions(Config):
    """The options that determine the tests of an audit and their budget."""

    # The significance level.
    alpha: float = Field(DEFAULT_ALPHA, gt=0, lt=1)
    # The number of queries made from the text of all owners. The probe and the controls are additional.
    max_queries: PositiveInt | None = None
    # If empty, the audit selects the most powerful twin test that the suspect supports, and any canaries.
    tests: list[Literal["key", "canary", TwinTest]] = []
    # The suspect's base model, from before the release.
    reference: Name | None = None
    # Only text that was released before this date is tested.
    published_before: date | None = None
    # The audit may stop once it has ruled out this effect. 0.5 disables the futility check.
    smallest_effect: float = Field(DEFAULT_SMALLEST_EFFECT, ge=0.5, lt=1)
    # Whether to audit a suspect that fails the positive control. It then cannot get `not_detected`.
    skip_control: bool = False

    @field_validator("published_before", mode="before")
    @classmethod
    def _parse_date(cls, value: object) -> object:
        # Pydantic would parse "2026" or "20260131" as a Unix timestamp.
        if value is None or isinstance(value, date):
            return value
        try:
            return date.fromisoformat(str(value))
        except ValueError:
            raise ValueError(f"must be a date as YYYY-MM-DD, got {value!r}.") from None

    @model_validator(mode="after")
    def _check_single_twin_test(self) -> Self:
        twin_tests = sorted(set(self.tests) - {"key", "canary"})
        if len(twin_tests) > 1:
            raise ValueError(
                f"the twin tests share their coins, so `tests` may contain only one, got {twin_tests}."
            )
        return self
