"""The null law of the canary test, and the bound of a non-detection.

A trial is an answer that names exactly one value. Under the null it is right with probability 1/8.
"""

import math

import numpy as np
from scipy.special import betaincinv

from watershed.statistics.effects import BOUND_CONFIDENCE
from watershed.statistics.nulls import Binomial
from watershed.statistics.verdict import CANARY_VALUE_COUNT

_NULL = Binomial(1, 1 / CANARY_VALUE_COUNT)
# The shares of right answers over which the martingale is mixed. All exceed the null's.
_ALTERNATIVE_SHARES = np.array([0.16, 0.2, 0.25, 0.33, 0.45, 0.6, 0.75, 0.9])


def compute_z(correct_count: int, trial_count: int) -> float:
    """Return the z-score of `correct_count` right answers in `trial_count` trials."""
    return float(_NULL.z(np.array([[correct_count]], float), np.array([trial_count]))[0, 0])


def compute_log_p(correct_count: int, trial_count: int, *, adaptive: bool = False) -> float:
    """Return ln p of `correct_count` right answers in `trial_count` trials: the exact binomial tail.

    With `adaptive`, earlier outcomes may have determined `trial_count`. The p-value is then the reciprocal
    of a mixture of likelihood ratios, which is valid by Ville's inequality.
    """
    if not adaptive:
        return float(_NULL.log_p(np.array([[correct_count]], float), np.array([trial_count]))[0, 0])
    log_ratios = correct_count * np.log(_ALTERNATIVE_SHARES / _NULL.chance)
    log_ratios += (trial_count - correct_count) * np.log((1 - _ALTERNATIVE_SHARES) / (1 - _NULL.chance))
    return min(math.log(len(log_ratios)) - float(np.logaddexp.reduce(log_ratios)), 0.0)


def bound_correct_share(correct_count: int, answer_count: int) -> float:
    """Return the one-sided Clopper-Pearson upper bound on the share `correct_count` / `answer_count`."""
    if correct_count == answer_count:
        return 1.0
    return float(betaincinv(correct_count + 1, answer_count - correct_count, BOUND_CONFIDENCE))
