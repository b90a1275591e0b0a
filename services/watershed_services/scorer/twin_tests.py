"""The twin tests, which measure whether a model prefers each pair's published twin to its private one."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from watershed.contracts.v1.stages_pb2 import ScoreParams
from watershed.contracts.v1.tables_pb2 import LedgerEntry, PairLogprobs, PairRole, Response, TestResult
from watershed.errors import WatershedError
from watershed.jit import Floats
from watershed.statistics.sign_flip import ALLOWED_SLOPES, SignFlip
from watershed.watermark.cloze import Gap, is_answered
from watershed.watermark.key import Key

# The model access that each twin test requires.
ACCESS_BY_TEST = {"twin_text": "text", "twin_top": "top_logprobs", "twin_logprob": "logprobs"}
# The bound on a pair's difference when missing answers are penalised: in gaps, or in nats for each token.
_MAX_DIFFERENCE = {"twin_text": 4.0, "twin_top": 4.0, "twin_logprob": 1.0}
# A site has one gap, whose score is at most 1.
_MAX_SITE_DIFFERENCE = 1.0
# The twins of a site are compared by total log-probability, in units of this many nats.
_SITE_LOGPROB_UNIT = 4.0

# By owner and pair id.
LogprobsByPair = Mapping[tuple[str, str], PairLogprobs]


def select_owner_pairs(ledger: Sequence[LedgerEntry], key: Key) -> list[LedgerEntry]:
    """Return the pairs of `key.owner` in `ledger`, after checking each one's fingerprint and coin.

    Copies of a passage share one coin, so each pair is returned once.
    """
    pairs = list({entry.id: entry for entry in ledger if entry.owner == key.owner}.values())
    for entry in pairs:
        coin = key.publishes_first(entry.nonce, entry.id)
        if entry.key_fingerprint != key.fingerprint or entry.first_published != coin:
            raise WatershedError(
                f"Pair {entry.id} in the ledger of {key.owner} does not match the key: the ledger was "
                "created with a different key, or was changed. Pass the key that created the ledger."
            )
    return pairs


@dataclass(frozen=True)
class Differences:
    """Scores of the first twin minus those of the second, each of shape [pairs]."""

    # The suspect's difference over the answered queries. NaN for a pair with no answer.
    observed: Floats
    # The reference's difference over the same queries.
    expected: Floats
    # The suspect's difference over all queries, with each missing answer replaced by the one that is worst
    # for the owner. It is infinite where scores are unbounded.
    worst_case: Floats
    # The reference's difference over all queries.
    expected_over_all_queries: Floats

    def select_pairs(self, mask: NDArray[np.bool_]) -> "Differences":
        """Return the differences of the pairs where `mask` is true."""
        return Differences(*(values[mask] for values in vars(self).values()))

    def tie_missing_answers(self) -> "Differences":
        """Return these differences with a worst case that leaves out the unanswered queries."""
        is_answered_pair = np.isfinite(self.observed)
        return replace(
            self,
            worst_case=np.where(is_answered_pair, self.observed, 0),
            expected_over_all_queries=np.where(is_answered_pair, self.expected, 0),
        )


def compute_word_differences(
    pairs: Sequence[LedgerEntry],
    gaps: Iterable[tuple[list[Gap], list[Gap]]],
    responses: Sequence[Response],
    use_top_tokens: bool,
    *,
    is_version_1: bool = False,
) -> Differences:
    """Return the score differences of `pairs`, from the `responses` to their `gaps`.

    A response is scored by its top tokens if `use_top_tokens` is true, otherwise by its text. A gap is
    included in `observed` only if the gap of the same rank in the other twin also has a response.
    `is_version_1` selects the rule by which format version 1 finds the word in a response.
    """
    rows = {(row.id, row.prompt): row for row in responses}
    differences = Differences(
        observed=np.full(len(pairs), np.nan),
        expected=np.zeros(len(pairs)),
        worst_case=np.zeros(len(pairs)),
        expected_over_all_queries=np.zeros(len(pairs)),
    )
    for index, (pair, twin_gaps) in enumerate(zip(pairs, gaps, strict=True)):
        observed = []
        expected = []
        for first_gap, second_gap in zip(*twin_gaps, strict=True):
            first_row = rows.get((pair.id, first_gap.prompt))
            second_row = rows.get((pair.id, second_gap.prompt))
            if first_row is None or second_row is None:
                continue
            first_score = _score_gap(first_gap, first_row, use_top_tokens, is_version_1)
            second_score = _score_gap(second_gap, second_row, use_top_tokens, is_version_1)
            reference = math.sqrt(first_gap.probability) - math.sqrt(second_gap.probability)
            if all(row.text or row.top_tokens for row in (first_row, second_row)):
                observed.append(first_score - second_score)
                expected.append(reference)
            first_score = _score_worst_case(first_score, first_row, is_published=pair.first_published)
            second_score = _score_worst_case(second_score, second_row, is_published=not pair.first_published)
            differences.worst_case[index] += first_score - second_score
            differences.expected_over_all_queries[index] += reference
        if observed:
            differences.observed[index] = sum(observed)
            differences.expected[index] = sum(expected)
    return differences


def _score_gap(gap: Gap, response: Response, use_top_tokens: bool, is_version_1: bool) -> float:
    is_filled_by = gap.is_filled_by_token if use_top_tokens else gap.is_filled_by
    if is_version_1:
        is_filled_by = gap.is_filled_in_version_1
    if not use_top_tokens:
        return float(is_filled_by(response.text))
    candidates = zip(response.top_tokens, response.top_logprobs, strict=True)
    return math.sqrt(sum(math.exp(min(value, 0)) for token, value in candidates if is_filled_by(token)))


def _score_worst_case(score: float, response: Response, is_published: bool) -> float:
    """Return `score` capped at 1, or the worst-case score for the owner if `response` is missing."""
    if is_answered(response):
        return min(score, 1)
    # The worst case fills the private twin's gap, and misses the published twin's.
    return 0 if is_published else 1


def compute_logprob_differences(
    pairs: Sequence[LedgerEntry],
    logprobs: LogprobsByPair,
    reference: LogprobsByPair,
    *,
    are_sites: bool = False,
) -> Differences:
    """Return the log-probability differences of `pairs` under `logprobs` (the suspect) and `reference`.

    Rewrites are compared by their mean. With `are_sites` the total is used, in which the context cancels.
    """
    aggregate = _sum_site_logprobs if are_sites else np.mean
    observed = subtract_logprobs(pairs, logprobs, aggregate)
    expected = np.nan_to_num(subtract_logprobs(pairs, reference, aggregate))
    worst_case = np.where(np.isfinite(observed), observed, _make_worst_case_differences(pairs))
    return Differences(observed, expected, worst_case, expected)


def _sum_site_logprobs(logprobs: Sequence[float]) -> float:
    return sum(logprobs) / _SITE_LOGPROB_UNIT


def subtract_logprobs(
    pairs: Sequence[LedgerEntry],
    logprobs: LogprobsByPair,
    aggregate: Callable[[Sequence[float]], float] = np.mean,
) -> Floats:
    """Return the `aggregate` of the first twin's log-probabilities minus the second's, for each of `pairs`.

    The difference is NaN if either twin has no values in `logprobs`.
    """
    missing_count = sum((pair.owner, pair.id) not in logprobs for pair in pairs)
    if missing_count:
        raise WatershedError(
            f"Log-probabilities are missing for {missing_count} of {len(pairs)} pairs. The twin_logprob test "
            "needs every pair in `logprobs`."
        )
    rows = (logprobs[pair.owner, pair.id] for pair in pairs)
    return np.array(
        [aggregate(row.first) - aggregate(row.second) if row.first and row.second else np.nan for row in rows]
    )


def _make_worst_case_differences(pairs: Sequence[LedgerEntry]) -> Floats:
    """Return the worst-case difference for each of `pairs`: -inf if `first_published`, otherwise +inf."""
    return np.array([-np.inf if pair.first_published else np.inf for pair in pairs])


def _fit_slope(observed: Floats, expected: Floats) -> float:
    """Return the least-squares slope of `observed` on `expected`, clamped to at least 0.

    The fit is independent of the coins.
    """
    expected = np.nan_to_num(expected) * np.isfinite(observed)
    slope = max(math.fsum(np.nan_to_num(observed) * expected) / (math.fsum(expected * expected) or 1), 0)
    # If the suspect is the reference, every residual is 0.
    return slope if np.nan_to_num(observed - slope * expected).any() else 0


def regress_out_reference(observed: Floats, expected: Floats) -> Floats:
    """Return the residuals of `observed` after regression on the reference's differences, `expected`."""
    return observed - _fit_slope(observed, expected) * np.nan_to_num(expected)


def run_twin_test(
    owner: str,
    name: str,
    pairs: Sequence[LedgerEntry],
    differences: Differences,
    roles: Sequence[PairRole],
    params: ScoreParams,
    *,
    are_sites: bool = False,
) -> Iterator[TestResult]:
    """Yield the result of the test `name` for each time window in `roles`, which has a row for each pair.

    A withheld pair always counts against the owner, and a missing answer does if `params.penalize_missing`.
    """
    limit = _MAX_SITE_DIFFERENCE if are_sites else _MAX_DIFFERENCE[name]
    if not params.penalize_missing:
        differences = differences.tie_missing_answers()
    coins = np.array([pair.first_published for pair in pairs], bool)
    windows = np.array([role.window for role in roles], np.int64)
    adaptive = np.array([role.adaptive for role in roles], bool)
    withheld = np.array([role.withheld for role in roles], bool)
    worst_case = np.where(withheld, _make_worst_case_differences(pairs), differences.worst_case)
    differences = replace(differences, worst_case=worst_case)
    for window in np.unique(windows).tolist() or [0]:
        mask = windows <= window
        selected = differences.select_pairs(mask)
        null = SignFlip(regress_out_reference(selected.observed, selected.expected))
        log_p, z = null.compute_log_p_and_z(coins[mask])
        result = TestResult(owner=owner, name=name, access=ACCESS_BY_TEST[name], exact=True, window=window)
        result.z_without_missing = z
        if params.penalize_missing or withheld.any():
            result.log_p_without_missing = log_p
            log_p, z = _test_worst_case(limit, selected, coins[mask], adaptive[mask].any())
        result.log_p = log_p
        result.z = z
        result.tried = int(np.isfinite(selected.observed).sum())
        # Subtracting the reference breaks ties, although the suspect showed no preference in those pairs.
        untied_count = int(np.count_nonzero(np.nan_to_num(selected.observed)))
        result.evidence = null.untied_count if params.bundle_version == 1 else untied_count
        yield result


def _test_worst_case(
    limit: float, differences: Differences, coins: NDArray[np.bool_], adaptive: bool
) -> tuple[float, float]:
    """Return ln p and z of `differences` under `coins`, with each residual clipped at `limit`.

    For a fixed slope, removing a response never decreases the p-value.
    """
    fitted_slope = _fit_slope(differences.observed, differences.expected)
    slope = min(ALLOWED_SLOPES, key=lambda allowed: abs(allowed - fitted_slope))
    residuals = np.clip(differences.worst_case - slope * differences.expected_over_all_queries, -limit, limit)
    null = SignFlip(residuals, limit)
    log_p, z = null.compute_log_p_and_z(coins)
    if adaptive:
        log_p = null.compute_martingale_log_p(coins)
    return log_p, z
