"""An invented entity, its facts and documents, and the draw of each fact's value.

Nothing in an `Entity` or a `DocumentTemplate` depends on the coins.
"""

from collections.abc import Sequence
from string import Template
from typing import NamedTuple

from pydantic import Field

from watershed.common.config import Config
from watershed.common.digests import digest_json
from watershed.statistics.verdict import CANARY_VALUE_COUNT
from watershed.watermark.key import Key

_COINS_PER_FACT = CANARY_VALUE_COUNT.bit_length() - 1
# The nonce of a fact that is not under a seal. It is fixed, so a restored ledger draws the same values.
UNSEALED_CANARY_NONCE = "unsealed canary"


class Fact(Config):
    """One attribute of an entity: two ways to ask for it, and its possible values."""

    # For a chat model.
    question: str
    # For a completion model: a sentence that ends just before the value.
    prefix: str
    values: list[str] = Field(min_length=CANARY_VALUE_COUNT, max_length=CANARY_VALUE_COUNT)

    @property
    def id(self) -> str:
        """The fact's id, which determines its coins. Equal facts have the same id."""
        return digest_json("canary", self.question, self.prefix, self.values)[:24]


class Entity(Config):
    """An invented thing, whose `name` is one invented word."""

    name: str
    facts: list[Fact]


class DocumentTemplate(NamedTuple):
    """A document about one entity. In `text`, `${valueN}` stands for the value of its fact N."""

    title: str
    text: str

    def fill_values(self, values: Sequence[str]) -> str:
        """Return the document's text with `values`, which has one value for each fact."""
        return Template(self.text).substitute({f"value{index}": value for index, value in enumerate(values)})


def draw_value_index(key: Key, nonce: str, fact_id: str) -> int:
    """Return the index of the value that the coins of `key` draw for `fact_id` under `nonce`."""
    coins = (key.publishes_first(nonce, f"canary {fact_id} {bit}") for bit in range(_COINS_PER_FACT))
    return sum(coin << bit for bit, coin in enumerate(coins))
