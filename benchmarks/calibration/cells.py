"""Counts false positives, and runs the familywise test over all counts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binom

ALPHAS = (0.01, 0.001)
FAMILYWISE_LEVEL = 0.01


@dataclass(frozen=True)
class Cell:
    """The number of trials of one scenario that rejected the null hypothesis at one alpha."""

    name: str
    alpha: float
    trials: int
    false_positives: int

    @property
    def rate(self) -> float:
        """The fraction of trials that rejected the null hypothesis."""
        return self.false_positives / self.trials


def count_rejections(name: str, p_values: ArrayLike, alphas: Sequence[float] = ALPHAS) -> list[Cell]:
    """Return a cell called `name` for each of `alphas`, which counts the `p_values` at or below it."""
    values = np.ravel(p_values)
    return [Cell(name, alpha, values.size, int((values <= alpha).sum())) for alpha in alphas]


def compute_familywise_p(cells: Sequence[Cell]) -> float:
    """Return the p-value of the hypothesis that no rate in `cells` exceeds its alpha.

    It is the smallest binomial tail probability, with the Bonferroni correction.
    """
    tail_probabilities = [binom.sf(cell.false_positives - 1, cell.trials, cell.alpha) for cell in cells]
    return min(float(min(tail_probabilities)) * len(cells), 1.0)
