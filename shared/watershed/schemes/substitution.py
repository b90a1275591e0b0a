"""The substitution scheme, in which a secret coin chooses between two interchangeable words at each site."""

from typing import Literal

from pydantic import Field

from watershed.common.config import Config

Dialect = Literal["any", "american", "british"]
LexiconName = Literal["en-1"]


class Substitution(Config):
    """The parameters of a substitution key. Unlike a rewriting scheme, it does not reweight tokens."""

    # A released lexicon never changes, because detection must find the same sites.
    lexicon: LexiconName = "en-1"
    # "any" uses only the entries that are correct in both American and British English.
    dialect: Dialect = "any"
    # The gate rejects a site if one variant makes its context this many nats more likely than the other.
    max_logprob_difference: float = Field(6.0, gt=0)

    def beams(self) -> None:
        """Return None, because this scheme generates no text."""
        return None
