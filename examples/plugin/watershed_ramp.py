import numpy as np
from pydantic import Field

from watershed.hashing import uniform
from watershed.jit import Floats, Words
from watershed.schemes.base import Scheme, Total, score_kernel
from watershed.statistics.nulls import Chernoff, Null


@score_kernel
def _sum_uniforms(hashes: Words, constants: Floats) -> float:
    total = 0.0
    for word in hashes:
        total += uniform(word)
    return total


class Ramp(Scheme):
    """Adds `slope` times a keyed uniform number to each logit."""

    slope: float = Field(4.0, gt=0, le=50)

    def reweight(self, probs: Floats, hashes: Words) -> Floats:
        return probs * np.exp(self.slope * self.token_scores(hashes))

    def kernel(self) -> tuple[Total, Floats]:
        return _sum_uniforms, np.empty(0)

    def null(self) -> Null:
        return Chernoff(mean=1 / 2, variance=1 / 12, log_mgf=lambda t: t + np.log(-np.expm1(-t) / t))
