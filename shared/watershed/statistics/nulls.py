"""Upper-tail probabilities of a sum of independent token scores, in log space to avoid underflow."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from watershed.jit import Floats, Ints, compiled, run_on_all_cores

# A series is truncated at the first term below this fraction of its partial sum.
_SERIES_TOLERANCE = 1e-13


class Null(ABC):
    """The distribution of one token's score under the null hypothesis."""

    mean: float
    variance: float

    def z(self, totals: Floats, counts: Ints) -> Floats:
        """Return the z-scores of `totals` [texts, keys], which are sums over `counts` [texts] tokens.

        A text with no scored token has z = 0. No p-value is derived from z.
        """
        z: Floats = totals - (self.mean * counts)[:, None]
        z /= np.sqrt(self.variance * np.maximum(counts, 1))[:, None]
        return z

    def log_p(self, totals: Floats, counts: Ints) -> Floats:
        """Return ln P(sum >= total), or an upper bound on it, for `totals` [texts, keys].

        `counts` [texts] is the number of tokens in each sum.
        """
        log_p = np.zeros(totals.shape)
        kernel, constants = self._get_tail_kernel()
        run_on_all_cores(kernel, totals.size, *constants, totals, counts, log_p)
        return log_p

    @abstractmethod
    def _get_tail_kernel(self) -> tuple[Callable[..., None], tuple[object, ...]]:
        """Return a kernel for `run_on_all_cores`, and its arguments before `totals`, `counts` and `log_p`."""


class Binomial(Null):
    """A token's score is the number of successes in `trials` trials with success probability `chance`."""

    def __init__(self, trials: int, chance: float) -> None:
        self.trials = trials
        self.chance = chance
        self.mean = trials * chance
        self.variance = trials * chance * (1 - chance)

    def _get_tail_kernel(self) -> tuple[Callable[..., None], tuple[object, ...]]:
        return _fill_binomial_log_p, (self.trials, self.chance)


class Exponential(Null):
    """Each token's score is standard exponential, so the sum has a gamma distribution."""

    mean = 1.0
    variance = 1.0

    def _get_tail_kernel(self) -> tuple[Callable[..., None], tuple[object, ...]]:
        return _fill_gamma_log_p, ()


class Chernoff(Null):
    """A Chernoff bound for any bounded score. `log_mgf` is its exact log moment-generating function."""

    def __init__(self, mean: float, variance: float, log_mgf: Callable[[Floats], Floats]) -> None:
        self.mean = mean
        self.variance = variance
        self._log_mgf = log_mgf

    @cached_property
    def _tilt_table(self) -> tuple[float, Floats, Floats]:
        """The step of a grid of mean scores, with the optimal tilt and its log MGF at each grid point."""
        # Every tilt gives a valid bound. The table only speeds up the search for a tight one.
        tilts = np.geomspace(1e-5, 1e3, 20_000) / math.sqrt(self.variance)
        slopes = np.gradient(self._log_mgf(tilts), tilts)
        means, step = np.linspace(self.mean, slopes.max(), 16_384, retstep=True)
        optimal_tilts = np.interp(means, np.maximum.accumulate(slopes), tilts)
        return float(step), optimal_tilts, self._log_mgf(optimal_tilts)

    def _get_tail_kernel(self) -> tuple[Callable[..., None], tuple[object, ...]]:
        return _fill_chernoff_log_p, (float(self.mean), *self._tilt_table)


@compiled()
def _compute_binomial_log_pmf(n: int, k: int, probability: float) -> float:
    log_coefficient = math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
    return log_coefficient + k * math.log(probability) + (n - k) * math.log1p(-probability)


@compiled()
def _compute_binomial_log_tail(n: int, k: int, probability: float) -> float:
    """Return ln P(X >= `k`) for X ~ Binomial(`n`, `probability`).

    Terms are summed in decreasing order, starting at `k`. For `k` below the mean, the complement is used.
    """
    if k <= 0:
        return 0.0
    is_above_mean = k > n * probability
    if not is_above_mean:
        k = n - k + 1
        probability = 1 - probability
    odds = probability / (1 - probability)
    term = 1.0
    series = 1.0
    for successes in range(k, n):
        term *= odds * (n - successes) / (successes + 1)
        series += term
        if term < _SERIES_TOLERANCE * series:
            break
    log_tail = _compute_binomial_log_pmf(n, k, probability) + math.log(series)
    return log_tail if is_above_mean else math.log1p(-math.exp(log_tail))


@compiled()
def _fill_binomial_log_p(
    trials: int,
    probability: float,
    totals: Floats,
    counts: Ints,
    log_p: Floats,
    worker_index: int,
    worker_count: int,
) -> None:
    for text_index in range(worker_index, len(totals), worker_count):
        # Many keys share few distinct totals, so tabulate the tails from the maximum total downwards,
        # adding one term at each step.
        n = trials * counts[text_index]
        min_total = int(totals[text_index].min())
        max_total = int(totals[text_index].max())
        log_tails = np.empty(max_total - min_total + 1)
        log_tails[-1] = _compute_binomial_log_tail(n, max_total, probability)
        log_pmf = _compute_binomial_log_pmf(n, max_total, probability)
        for k in range(max_total, min_total, -1):
            log_pmf += math.log(k * (1 - probability) / ((n - k + 1) * probability))
            log_tails[k - 1 - min_total] = min(np.logaddexp(log_tails[k - min_total], log_pmf), 0.0)
        for key_index in range(totals.shape[1]):
            log_p[text_index, key_index] = log_tails[int(totals[text_index, key_index]) - min_total]


@compiled()
def _fill_gamma_log_p(
    totals: Floats, counts: Ints, log_p: Floats, worker_index: int, worker_count: int
) -> None:
    """Write ln P(Gamma(n) >= x) to `log_p`. It equals ln P(Poisson(x) < n), summed away from the mean."""
    for text_index in range(worker_index, len(totals), worker_count):
        n = counts[text_index]
        x = totals[text_index]
        if n == 0:
            continue
        # Terms decay at least as fast as a Gaussian of variance about n, so this many reach 1e-13.
        term_count = int(8 * math.sqrt(n)) + 16
        inverse = 1 / x
        series = np.ones(len(x))
        for step in range(term_count, 0, -1):
            down_factor = max(n - step, 0)
            up_factor = 1 / (n + step)
            for key_index in range(len(x)):
                ratio = down_factor * inverse[key_index] if x[key_index] > n else up_factor * x[key_index]
                series[key_index] = 1 + series[key_index] * ratio
        log_factorial = math.lgamma(n)
        for key_index in range(len(x)):
            total = x[key_index]
            log_pmf = (n - 1) * math.log(total) - total - log_factorial
            if total > n:
                log_p[text_index, key_index] = log_pmf + math.log(series[key_index])
            else:
                log_p[text_index, key_index] = math.log(1 - math.exp(log_pmf) * series[key_index] * total / n)


@compiled()
def _fill_chernoff_log_p(
    mean: float,
    step: float,
    tilts: Floats,
    log_mgfs: Floats,
    totals: Floats,
    counts: Ints,
    log_p: Floats,
    worker_index: int,
    worker_count: int,
) -> None:
    for text_index in range(worker_index, len(totals), worker_count):
        n = counts[text_index]
        if n == 0:
            continue
        for key_index in range(totals.shape[1]):
            total = totals[text_index, key_index]
            tilt_index = min(max(int((total / n - mean) / step + 0.5), 0), len(tilts) - 1)
            log_p[text_index, key_index] = min(n * log_mgfs[tilt_index] - tilts[tilt_index] * total, 0.0)
