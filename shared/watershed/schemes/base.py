"""The scheme interface: token reweighting, token scoring, and the null distribution of the score."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numba import types
from pydantic import Field

from watershed.common.config import Config
from watershed.jit import Floats, Words, compiled
from watershed.statistics.nulls import Null

MAX_CONTEXT_WIDTH = 16

Total = Callable[[Words, Floats], float]
TOTAL_SIGNATURE = types.float64(types.uint64[::1], types.float64[::1])

# Compiles `total(hashes, constants)`, the summed score of at most 512 hashes. Sums may be reordered.
score_kernel = compiled(TOTAL_SIGNATURE, fastmath={"reassoc", "contract", "nsz"})


@dataclass(frozen=True)
class Beams:
    """Settings of group beam search. Results are ranked by `similarity_weight` x similarity + mean score."""

    groups: int
    per_group: int
    diversity_penalty: float
    similarity_weight: float


class Scheme(Config):
    """A scheme and its parameters. It receives keyed 64-bit hashes of (context, token), never the key."""

    context_width: int = Field(1, ge=0, le=MAX_CONTEXT_WIDTH)

    # Whether a context that recurs within a text is left unmarked.
    skips_repeated_contexts: ClassVar[bool] = False
    # Whether the key alone determines the token, so that a second rewrite needs a different prefix.
    deterministic: ClassVar[bool] = False
    # Whether the benchmark's score of a text counts repeated n-grams. A p-value never counts them.
    benchmark_counts_repeats: ClassVar[bool] = False

    @abstractmethod
    def reweight(self, probs: Floats, hashes: Words) -> Floats:
        """Return unnormalised sampling weights from `probs` and `hashes`, all [rows, candidates]."""

    @abstractmethod
    def kernel(self) -> tuple[Total, Floats]:
        """Return a function compiled by `score_kernel`, and its `constants` argument."""

    @abstractmethod
    def null(self) -> Null:
        """Return the distribution of one token's score when the text is independent of the key."""

    def beams(self) -> Beams | None:
        """Return the beam search settings for rewrites, or None to sample them."""
        return None

    def token_scores(self, hashes: Words) -> Floats:
        """Return the score of each element of `hashes`, computed by the kernel that detection uses."""
        scores = np.empty(hashes.shape)
        _fill_token_scores(*self.kernel(), hashes.reshape(-1), scores.reshape(-1))
        return scores


@compiled(
    types.void(types.FunctionType(TOTAL_SIGNATURE), types.float64[::1], types.uint64[::1], types.float64[::1])
)
def _fill_token_scores(total: Total, constants: Floats, hashes: Words, scores: Floats) -> None:
    for index in range(len(hashes)):
        scores[index] = total(hashes[index : index + 1], constants)
