"""Detects the substitution watermark, by counting the sites that have the variant which the coin chooses."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from watershed.statistics.nulls import Binomial
from watershed.substitution.sites import SiteFinder
from watershed.watermark.detector import Scores
from watershed.watermark.key import UNSEALED_SITE_NONCE, Key

# The index of the variant that a text has at each distinct site, by site id.
ObservedVariants = Mapping[str, int]


def observe_variants(finder: SiteFinder, text: str, markup: str = "text") -> ObservedVariants:
    """Return the variants at the sites that `finder` finds in `text`, which is written in `markup`."""
    return pool_variants({site.id: site.variant_index} for site in finder.find_sites(text, markup))


def pool_variants(observations: Iterable[ObservedVariants]) -> ObservedVariants:
    """Merge `observations`. Copies of a site share one coin, so only the first copy counts."""
    pooled: dict[str, int] = {}
    for observation in observations:
        for site_id, variant_index in observation.items():
            pooled.setdefault(site_id, variant_index)
    return pooled


def score_variants(keys: Sequence[Key], observations: Sequence[ObservedVariants]) -> Scores:
    """Return the number of sites in each of `observations` that agree with the unsealed coins of `keys`."""
    totals = [[_count_agreements(key, observation) for key in keys] for observation in observations]
    return make_site_scores(totals, list(map(len, observations)), len(keys))


def make_site_scores(totals: Sequence[Sequence[int]], site_counts: Sequence[int], key_count: int) -> Scores:
    """Return `Scores` for the agreement `totals` [texts, `key_count`] among `site_counts` [texts] sites.

    In text that is independent of the key, each site agrees with its coin with probability 1/2.
    """
    total_array = np.array(totals, np.float64).reshape(len(site_counts), key_count)
    return Scores(total_array, np.array(site_counts, np.int64), Binomial(1, 0.5))


def _count_agreements(key: Key, observation: ObservedVariants) -> int:
    publishes_first = partial(key.publishes_first, UNSEALED_SITE_NONCE)
    return sum(publishes_first(site_id) == (index == 0) for site_id, index in observation.items())
