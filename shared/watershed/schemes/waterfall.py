"""Lau et al., "Waterfall: Scalable Framework for Robust Text Watermarking", 2024."""

import math

import numpy as np
from pydantic import Field
from scipy.special import i0e

from watershed.hashing import U64, uniform
from watershed.jit import Floats, Words
from watershed.schemes.base import Beams, Scheme, Total, score_kernel
from watershed.statistics.nulls import Chernoff, Null

# A payload up to this value is the frequency of a cosine. The next FREQUENCY_COUNT payloads select sines.
FREQUENCY_COUNT = 16_384

# sin(2 pi y) / y as a polynomial in y^2, highest power first. The error is below 1e-9 for |y| <= 1/4.
_SINE_COEFFICIENTS = tuple(
    (-1) ** n * math.tau ** (2 * n + 1) / math.factorial(2 * n + 1) for n in range(6, -1, -1)
)
_NULL = Chernoff(mean=0.0, variance=0.5, log_mgf=lambda tilt: np.log(i0e(tilt)) + tilt)


@score_kernel
def _sum_sinusoids(hashes: Words, constants: Floats) -> float:
    frequency = U64(constants[0])
    phase_shift = U64(constants[1]) << U64(62)
    total = 0.0
    for index in range(len(hashes)):
        # The product modulo 2^64 is the phase. A library cosine would be slower than the hash.
        y = abs(uniform(hashes[index] * frequency - phase_shift) - 0.5) - 0.25
        series = 0.0
        for term in range(len(_SINE_COEFFICIENTS)):
            series = series * (y * y) + _SINE_COEFFICIENTS[term]
        total += y * series
    return total


class Waterfall(Scheme):
    """Adds a sinusoid of amplitude `kappa` to the logits, and selects the best result of a beam search."""

    kappa: float = Field(2.0, gt=0, le=50)
    payload: int = Field(1, ge=1, le=2 * FREQUENCY_COUNT)
    beam_groups: int = Field(4, ge=0, le=16)
    beams_per_group: int = Field(2, ge=1, le=8)
    diversity_penalty: float = Field(0.5, ge=0)
    similarity_weight: float = Field(2.0, ge=0)

    def reweight(self, probs: Floats, hashes: Words) -> Floats:
        return probs * np.exp(self.kappa * self.token_scores(hashes))

    def kernel(self) -> tuple[Total, Floats]:
        quarter_turns, frequency_index = divmod(self.payload - 1, FREQUENCY_COUNT)
        return _sum_sinusoids, np.array([frequency_index + 1.0, quarter_turns])

    def null(self) -> Null:
        return _NULL

    def beams(self) -> Beams | None:
        if not self.beam_groups:
            return None
        return Beams(self.beam_groups, self.beams_per_group, self.diversity_penalty, self.similarity_weight)
