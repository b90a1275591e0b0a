"""The interface to a third-party scheme, which has its own hash function and no known null distribution."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

from pydantic import Field

from watershed.common.config import Config
from watershed.common.tokenizer import KeyTokenizer
from watershed.jit import Floats, Ints


@dataclass(frozen=True)
class BridgedKey:
    """A key in the form that a third-party scheme accepts."""

    # The integer secret that seeds the scheme's hash function.
    hash_key: int = field(repr=False)
    tokenizer: KeyTokenizer
    # The rewriting model.
    model: str


class BridgedScheme(Config):
    """A third-party scheme. Its p-value is the rank of the key's score among those of `decoys` decoy keys."""

    decoys: int = Field(19, ge=2, le=1_000_000)

    @abstractmethod
    def reweight_candidates(
        self, key: BridgedKey, tokens: Sequence[int], candidates: Ints, probs: Floats
    ) -> Floats:
        """Return the sampling weights [n] under `key` for the token that follows `tokens`.

        `candidates` [n] holds token ids, and `probs` [n] their probabilities.
        """

    @abstractmethod
    def score_texts(self, key: BridgedKey, texts: Sequence[str]) -> list[float]:
        """Return the score of each of `texts` under `key`.

        Marked text scores higher. A text that is too short to score gets 0.
        """

    def beams(self) -> None:
        """Return None, because a bridged scheme always samples its rewrites."""
        return None
