"""Zhao et al., "Provable Robust Watermarking for AI-Generated Text", 2024."""

from pydantic import Field

from watershed.schemes.kgw import KGW


class Unigram(KGW):
    """KGW with one fixed green list, which does not depend on the context."""

    context_width: int = Field(0, ge=0, le=0)
    gamma: float = Field(0.5, ge=0.01, le=0.99)

    benchmark_counts_repeats = True
