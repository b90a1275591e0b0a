"""EXP-Gumbel: Aaronson and Kirchner, "Watermarking GPT Outputs", 2022."""

import math

import numpy as np
from pydantic import Field

from watershed.hashing import U64, convert_to_uniforms, uniform
from watershed.jit import Floats, Words
from watershed.schemes.base import MAX_CONTEXT_WIDTH, Scheme, Total, score_kernel
from watershed.statistics.nulls import Exponential, Null


@score_kernel
def _sum_exponentials(hashes: Words, constants: Floats) -> float:
    """Return the sum of -ln(1 - u) with one logarithm, by multiplying mantissas and adding exponents."""
    mantissa_product = 1.0
    exponent_sum = U64(0)
    for index in range(len(hashes)):
        bits = np.float64(uniform(~hashes[index])).view(U64)
        mantissa_product *= U64((bits & U64((1 << 52) - 1)) | U64(1023 << 52)).view(np.float64)
        exponent_sum += U64(1023) - (bits >> U64(52))
    return float(exponent_sum) * math.log(2.0) - math.log(mantissa_product)


class Gumbel(Scheme):
    """Selects the token that maximises u^(1/p), for its keyed uniform number u and its probability p."""

    context_width: int = Field(4, ge=1, le=MAX_CONTEXT_WIDTH)

    skips_repeated_contexts = True
    deterministic = True

    def reweight(self, probs: Floats, hashes: Words) -> Floats:
        selected_indices = (probs / -np.log(convert_to_uniforms(hashes))).argmax(axis=1)
        weights = np.zeros_like(probs)
        weights[np.arange(len(probs)), selected_indices] = 1.0
        return weights

    def kernel(self) -> tuple[Total, Floats]:
        return _sum_exponentials, np.empty(0)

    def null(self) -> Null:
        return Exponential()
