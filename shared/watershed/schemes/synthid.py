"""Dathathri et al., "Scalable watermarking for identifying large language model outputs", 2024."""

from functools import cache

import numpy as np
from pydantic import Field

from watershed.hashing import U64
from watershed.jit import Floats, Words, compiled
from watershed.schemes.base import MAX_CONTEXT_WIDTH, Scheme, Total, score_kernel
from watershed.statistics.nulls import Binomial, Chernoff, Null


@score_kernel
def _count_set_bits(hashes: Words, constants: Floats) -> float:
    """Return the population count of the lowest `constants[0]` bits, summed over `hashes`."""
    layer_mask = (U64(1) << U64(constants[0])) - U64(1)
    total = 0
    for index in range(len(hashes)):
        bits = hashes[index] & layer_mask
        bits -= (bits >> U64(1)) & U64(0x5555555555555555)
        bits = (bits & U64(0x3333333333333333)) + ((bits >> U64(2)) & U64(0x3333333333333333))
        bits = (bits + (bits >> U64(4))) & U64(0x0F0F0F0F0F0F0F0F)
        total += np.int64((bits * U64(0x0101010101010101)) >> U64(56))  # type: ignore[assignment]
    return total


@score_kernel
def _sum_weighted_bits(hashes: Words, weights: Floats) -> float:
    """Return the sum of `weights[layer]` over every set bit `layer` of `hashes`."""
    total = 0.0
    for layer in range(len(weights)):
        set_bit_count = U64(0)
        for index in range(len(hashes)):
            set_bit_count += (hashes[index] >> U64(layer)) & U64(1)
        total += weights[layer] * set_bit_count
    return total


@compiled(fastmath={"reassoc"})
def _run_tournament(probs: Floats, hashes: Words, layers: int) -> Floats:
    """Return the distribution [rows, candidates] of the winner of a tournament with `layers` layers."""
    weights = probs.copy()
    for row in range(len(weights)):
        row_weights = weights[row]
        row_hashes = hashes[row]
        for layer in range(layers):
            set_bit_mass = 0.0
            total_mass = 0.0
            for index in range(len(row_weights)):
                set_bit_mass += row_weights[index] if (row_hashes[index] >> U64(layer)) & U64(1) else 0.0
                total_mass += row_weights[index]
            # Dividing by `total_mass` stops rounding errors from doubling at each layer.
            clear_bit_share = max(1.0 - set_bit_mass / total_mass, 0.0)
            for index in range(len(row_weights)):
                bit = (row_hashes[index] >> U64(layer)) & U64(1)
                row_weights[index] *= clear_bit_share + 1.0 if bit else clear_bit_share
    return weights


def _make_layer_weights(layers: int) -> Floats:
    return np.linspace(10.0, 1.0, layers)


@cache
def _make_weighted_null(layers: int) -> Null:
    weights = _make_layer_weights(layers)
    return Chernoff(
        mean=weights.sum() / 2,
        variance=(weights**2).sum() / 4,
        log_mgf=lambda tilt: (np.logaddexp(0, np.outer(tilt, weights)) - np.log(2)).sum(axis=1),
    )


class SynthID(Scheme):
    """Tournament sampling among the candidates. Each of the `layers` layers uses one bit of the hash."""

    context_width: int = Field(4, ge=1, le=MAX_CONTEXT_WIDTH)
    layers: int = Field(30, ge=1, le=63)
    weighted: bool = False

    skips_repeated_contexts = True

    def reweight(self, probs: Floats, hashes: Words) -> Floats:
        return _run_tournament(probs, hashes, self.layers)

    def kernel(self) -> tuple[Total, Floats]:
        if self.weighted:
            return _sum_weighted_bits, _make_layer_weights(self.layers)
        return _count_set_bits, np.array([float(self.layers)])

    def null(self) -> Null:
        if self.weighted:
            return _make_weighted_null(self.layers)
        return Binomial(trials=self.layers, chance=0.5)
