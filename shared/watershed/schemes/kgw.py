"""Kirchenbauer et al., "A Watermark for Large Language Models", 2023."""

import numpy as np
from pydantic import Field

from watershed.hashing import uniform
from watershed.jit import Floats, Words
from watershed.schemes.base import Scheme, Total, score_kernel
from watershed.statistics.nulls import Binomial, Null


@score_kernel
def _count_green_tokens(hashes: Words, constants: Floats) -> float:
    gamma = constants[0]
    green_count = 0
    for index in range(len(hashes)):
        if uniform(hashes[index]) < gamma:
            green_count += 1
    return green_count


class KGW(Scheme):
    """Adds `delta` to the logits of the green list, a context-dependent share `gamma` of the tokens."""

    gamma: float = Field(0.25, ge=0.01, le=0.99)
    delta: float = Field(2.0, gt=0, le=100)

    def reweight(self, probs: Floats, hashes: Words) -> Floats:
        return probs * np.exp(self.delta * self.token_scores(hashes))

    def kernel(self) -> tuple[Total, Floats]:
        return _count_green_tokens, np.array([self.gamma])

    def null(self) -> Null:
        return Binomial(trials=1, chance=self.gamma)
