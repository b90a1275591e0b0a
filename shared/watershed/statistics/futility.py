"""The rule by which an audit stops for futility, after one interim check on a share of its pairs."""

import math
from collections.abc import Sequence
from statistics import NormalDist

from watershed.contracts.v1.tables_pb2 import TestResult
from watershed.statistics.effects import compute_expected_z

# Under the smallest effect, z falls this far below its mean with a probability of 0.6%. At the default
# budget, that keeps the loss of power under 2 points for weaker effects too.
_MARGIN_Z = 2.5
# The mean z at which a first audit has 90% power at the default alpha.
_DETECTABLE_Z = 4.6
# With fewer pairs than this, the normal approximation behind `_MARGIN_Z` is poor.
_MIN_INTERIM_PAIRS = 100
# A check is made only if a non-member then costs at most this share of the queries, on average.
_MAX_EXPECTED_COST = 0.75
_CANDIDATE_SHARES = [percent / 100 for percent in range(1, 100)]


def choose_interim_share(pair_count: int, smallest_effect: float, min_pairs: int = 0) -> float:
    """Return the share of `pair_count` pairs to query before the check, or 0 if a check would save little.

    The share minimizes the expected cost of a non-member, and covers at least `min_pairs` pairs.
    """

    def compute_expected_cost(share: float) -> float:
        threshold = compute_expected_z(smallest_effect, share * pair_count) - _MARGIN_Z
        return 1 - (1 - share) * NormalDist().cdf(threshold)

    min_interim_pairs = max(min_pairs, _MIN_INTERIM_PAIRS)
    shares = [share for share in _CANDIDATE_SHARES if share * pair_count >= min_interim_pairs]
    best_share = min(shares, key=compute_expected_cost, default=1)
    return best_share if compute_expected_cost(best_share) <= _MAX_EXPECTED_COST else 0


def is_futile(tests: Sequence[TestResult], smallest_effect: float, interim_share: float) -> bool:
    """Return whether the twin `tests` on `interim_share` of the pairs rule out `smallest_effect`.

    `tests` has one result for each time window. A window that is too small for `smallest_effect` must instead
    rule out the effect that all its pairs could detect, unless it is the largest window.
    """
    largest_window = max(test.window for test in tests)
    for test in tests:
        expected_z = compute_expected_z(smallest_effect, test.tried)
        if test.window < largest_window:
            expected_z = max(expected_z, _DETECTABLE_Z * math.sqrt(interim_share))
        if test.z > expected_z - _MARGIN_Z:
            return False
    return True
