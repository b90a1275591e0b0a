"""Partitions a ledger into nested time windows, and allocates a query budget to their strata.

Training data can contain only passages released before the training cutoff. Testing the oldest passages
separately prevents later passages from reducing the test's power.
"""

from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise

from watershed.ledger.protocol import Stratum
from watershed.ledger.snapshot import LedgerSnapshot, Release

# Fewer pairs or queries than these could hardly reach alpha.
_MIN_WINDOW_PAIRS = 20
_MIN_STRATUM_QUERIES = 2 * _MIN_WINDOW_PAIRS


def plan_strata(releases: Sequence[Release], queries: int, max_queries_per_pair: int) -> list[Stratum]:
    """Divide `releases` into strata at batch boundaries, and allocate `queries` equally to them.

    A stratum gets at most `max_queries_per_pair` per pair, and the excess is redistributed.
    """
    pair_counts = [0, *accumulate(release.passage.rewrite_count == 2 for release in releases)]
    batches = groupby(releases, lambda release: release.batch)
    batch_ends = list(accumulate(len(list(batch)) for _, batch in batches))
    growth_factor = 2
    ends = _choose_window_ends(batch_ends, pair_counts, growth_factor)
    max_window_count = max(queries // _MIN_STRATUM_QUERIES, 1)
    while len(ends) > max(max_window_count, 2):
        growth_factor *= 2
        ends = _choose_window_ends(batch_ends, pair_counts, growth_factor)
    ends = ends[-max_window_count:]
    capacities = [
        max_queries_per_pair * (pair_counts[end] - pair_counts[start]) for start, end in pairwise([0, *ends])
    ]
    budgets = _share_budget(queries, capacities)
    return [Stratum(end=end, queries=budget) for end, budget in zip(ends, budgets, strict=True)]


def _choose_window_ends(
    batch_ends: Sequence[int], pair_counts: Sequence[int], growth_factor: int
) -> list[int]:
    """Return the elements of `batch_ends` at which a window ends.

    A batch end is skipped if the next one has at most `growth_factor` times the previous window's pair
    count. `pair_counts` holds the cumulative pair count at each release index.
    """
    ends: list[int] = []
    for end, next_end in pairwise(batch_ends):
        pair_count = pair_counts[end]
        previous_count = pair_counts[ends[-1]] if ends else 0
        is_distinct = max(previous_count, _MIN_WINDOW_PAIRS - 1) < pair_count < pair_counts[-1]
        if is_distinct and pair_counts[next_end] > growth_factor * previous_count:
            ends.append(end)
    return [*ends, batch_ends[-1]]


def _share_budget(budget: int, capacities: Sequence[int]) -> list[int]:
    """Return equal shares of `budget`, capped by `capacities`, with the excess redistributed."""
    shares = [0] * len(capacities)
    order = sorted(range(len(capacities)), key=capacities.__getitem__)
    for rank, index in enumerate(order):
        shares[index] = min(capacities[index], budget // (len(order) - rank))
        budget -= shares[index]
    return shares


def plan_sealed_strata(snapshot: LedgerSnapshot, seal_count: int) -> tuple[list[Stratum], list[int]]:
    """Return a stratum for each of the first `seal_count` seals of `snapshot`, and the windows.

    A seal's sample is independent of owner choices made after its coin flips. The kth seal is allocated
    1/k of its committed queries, and the windows end at seals 1, 2, 4, 8, ... and the last.
    """
    strata = []
    windows = []
    end = 0
    for number, seal in enumerate(snapshot.seals[:seal_count], 1):
        end += len(snapshot.sealed_passages[seal.commitment])
        strata.append(Stratum(end=end, queries=max(seal.statement.queries // number, 2)))
        is_power_of_two = number.bit_count() == 1
        if is_power_of_two or number == seal_count:
            windows.append(end)
    return strata, windows
