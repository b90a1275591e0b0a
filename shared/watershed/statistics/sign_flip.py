"""The one-sided sign-flip test, which every twin test uses."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar

from watershed.jit import Floats, Ints, compiled

# Up to this number of pairs, 2^-n is a normal float64 and the full distribution is enumerated.
MAX_ENUMERATED_PAIRS = 1000
# Weights are quantised to the integers from 1 to this value.
_MAX_WEIGHT = 256
# The martingale is a mixture over these exponential tilts.
_MARTINGALE_TILTS = 2.0 ** np.arange(-3, 5)
# Where an owner could influence the fitted slope of the reference, it is rounded to one of these values,
# and the p-value is multiplied by their number.
ALLOWED_SLOPES = (0.0, 0.25, 0.5, 0.75, 1.0)


class SignFlip:
    """The null distribution of the weighted sum of (published - private). It is independent of the coins."""

    def __init__(self, first_minus_second: Floats, max_difference: float | None = None) -> None:
        """Weight the score differences `first_minus_second` [pairs]. A non-finite difference is a tie.

        With `max_difference`, differences are clipped to it, and no weight depends on another pair.
        """
        differences = np.where(np.isfinite(first_minus_second), first_minus_second, 0.0)
        self._is_untied = differences != 0
        self._is_first_higher = differences[self._is_untied] > 0
        # The square root keeps one outlier from outweighing all the other pairs.
        magnitudes = np.sqrt(np.abs(differences[self._is_untied]))
        self.untied_count = len(magnitudes)
        max_magnitude = magnitudes.max(initial=0) if max_difference is None else math.sqrt(max_difference)
        # The test is exact for any weights that are independent of the coins. Integer weights make its
        # distribution enumerable.
        fractions = np.minimum(magnitudes / max_magnitude, 1)
        self._weights: Ints = np.ceil(fractions * _MAX_WEIGHT).astype(np.int64)
        self._tails = _enumerate_tails(self._weights) if self.untied_count <= MAX_ENUMERATED_PAIRS else None

    def compute_log_p_and_z(self, first_published: NDArray[np.bool_]) -> tuple[float, float]:
        """Return ln p and z for the coins `first_published` [pairs]."""
        if not self.untied_count:
            return 0.0, 0.0
        published_weight = int(self._weights[self._is_published_higher(first_published)].sum())
        margin = 2 * published_weight - int(self._weights.sum())
        standard_deviation = math.sqrt((self._weights**2).sum())
        z = margin / standard_deviation
        if self._tails is not None:
            return min(math.log(self._tails[published_weight]), 0.0), z
        return _compute_chernoff_log_p(z, self._weights / standard_deviation), z

    def compute_martingale_log_p(self, first_published: NDArray[np.bool_]) -> float:
        """Return ln p for the coins `first_published` [pairs], by Ville's inequality.

        The bound holds even if a pair was selected after observing earlier coins. The weights must have a
        fixed scale, so construct the test with `max_difference`.
        """
        signs = np.where(self._is_published_higher(first_published), 1, -1)
        exponents = -2 * np.outer(_MARTINGALE_TILTS, signs * self._weights / _MAX_WEIGHT)
        log_martingales = (math.log(2) - np.logaddexp(0, exponents)).sum(axis=1)
        return min(math.log(len(_MARTINGALE_TILTS)) - float(np.logaddexp.reduce(log_martingales)), 0.0)

    def _is_published_higher(self, first_published: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return, for each untied pair, whether the published twin has the higher score."""
        is_higher: NDArray[np.bool_] = first_published[self._is_untied] == self._is_first_higher
        return is_higher


def _compute_chernoff_log_p(z: float, weights: Floats) -> float:
    """Return the Chernoff bound on ln P(sum of randomly signed `weights` >= `z`)."""

    def compute_log_bound(tilt: float) -> float:
        return float((np.logaddexp(tilt * weights, -tilt * weights) - math.log(2)).sum() - tilt * z)

    if z <= 0:
        return 0.0
    optimum = minimize_scalar(compute_log_bound, bounds=(0, 20 * z), method="bounded")
    return min(float(optimum.fun), 0.0)


@compiled()
def _enumerate_tails(weights: Ints) -> Floats:
    """Return P(sum >= s) for each s, where the sum includes each of `weights` with probability 1/2."""
    pmf = np.zeros(weights.sum() + 1)
    pmf[0] = 1.0
    max_total = 0
    for weight in np.sort(weights):
        max_total += weight
        for total in range(max_total, -1, -1):
            pmf[total] = (pmf[total] + (pmf[total - weight] if total >= weight else 0.0)) / 2
    return np.cumsum(pmf[::-1])[::-1]
