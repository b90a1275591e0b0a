"""Computes the benchmark's metrics, bootstrapped over owners and their texts. Verdicts do not use them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import auc, roc_curve

from watershed.jit import Floats, Ints

FALSE_POSITIVE_RATES = (0.01, 0.05, 0.10)
RESAMPLE_COUNT = 300
# The false-positive rates at which a ROC curve is stored.
_CURVE_FPR_GRID = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Estimate:
    """A point estimate with its bootstrap distribution."""

    value: float
    # The value in each resample. Empty for an exact count.
    draws: Floats

    def transform(self, function: Callable[[Any], Any]) -> "Estimate":
        """Return the estimate with the elementwise `function` applied to its value and its draws."""
        return Estimate(float(function(self.value)), function(self.draws))

    def __sub__(self, other: "Estimate") -> "Estimate":
        """Return the difference, which is paired if `other` was computed from the same resamples."""
        return Estimate(self.value - other.value, self.draws - other.draws)

    def to_json(self) -> dict[str, float]:
        """Return `value` and, if there are draws, the bounds `low` and `high` of the 95% interval."""
        fields = {"value": self.value}
        if len(self.draws):
            fields["low"], fields["high"] = np.quantile(self.draws, [0.025, 0.975])
        return {name: round(float(value), 9) for name, value in fields.items()}


@dataclass(frozen=True)
class Sample:
    """The values of a set of texts, with the owner of each text."""

    # Shape [texts], or [texts, keys].
    values: Floats
    # Shape [texts]. Indices or names.
    owners: Any


@dataclass(frozen=True)
class Roc:
    """A ROC curve and its summary statistics."""

    positive_count: int
    negative_count: int
    auroc: Estimate
    # The true-positive rate at each of `FALSE_POSITIVE_RATES`.
    tpr_at_fpr: dict[float, Estimate]
    # The true-positive rate at each point of `_CURVE_FPR_GRID`.
    curve: Floats

    def to_json(self) -> dict[str, Any]:
        """Return the fields as they are stored in results.json."""
        return {
            "positives": self.positive_count,
            "negatives": self.negative_count,
            "auroc": self.auroc.to_json(),
            "tpr_at_fpr": {f"{fpr:g}": estimate.to_json() for fpr, estimate in self.tpr_at_fpr.items()},
            "curve": self.curve.round(4).tolist(),
        }


def _draw_resamples(samples: Sequence[Sample], seed: int) -> Iterator[list[Ints]]:
    """Yield, for each resample, how often each text of each of `samples` is drawn.

    A resample first draws owners, which all samples share, and then texts within each drawn owner.
    """
    all_owners = np.concatenate([sample.owners for sample in samples])
    distinct_owners, owner_indices = np.unique(all_owners, return_inverse=True)
    owner_count = len(distinct_owners)
    sample_boundaries = np.cumsum([len(sample.values) for sample in samples])[:-1]
    # For each sample, its text indices sorted by owner, and each owner's number of texts.
    groupings = [
        (indices.argsort(kind="stable"), np.bincount(indices, minlength=owner_count))
        for indices in np.split(owner_indices, sample_boundaries)
    ]
    rng = np.random.default_rng(seed)
    resample_count = 0
    while resample_count < RESAMPLE_COUNT:
        drawn_owners = rng.integers(owner_count, size=owner_count)
        weights = []
        for sorted_texts, text_counts in groupings:
            text_owners = drawn_owners.repeat(text_counts[drawn_owners])
            owner_offsets = text_counts.cumsum() - text_counts
            drawn_texts = sorted_texts[owner_offsets[text_owners] + rng.integers(text_counts[text_owners])]
            weights.append(np.bincount(drawn_texts, minlength=len(sorted_texts)))
        # A resample that leaves any sample empty is drawn again.
        if all(sample_weights.any() for sample_weights in weights):
            resample_count += 1
            yield weights


def bootstrap_mean(sample: Sample, seed: int) -> Estimate | None:
    """Return the mean of `sample`, resampled with `seed`, or None if `sample` is empty."""
    values = np.asarray(sample.values, float)
    if not len(values):
        return None
    draws = [values @ weights / weights.sum() for (weights,) in _draw_resamples([sample], seed)]
    return Estimate(float(values.mean()), np.array(draws))


def average_estimates(estimates: Sequence[Estimate]) -> Estimate:
    """Return the unweighted mean of `estimates`, computed elementwise over their bootstrap draws."""
    return Estimate(
        float(np.mean([estimate.value for estimate in estimates])),
        np.mean([estimate.draws for estimate in estimates], axis=0),
    )


def pool_seeds(estimates: Sequence[Estimate]) -> Estimate:
    """Return the mean of `estimates`, which holds one estimate for each seed.

    Each resample draws seeds with replacement, and then one draw of each drawn seed's estimate.
    """
    average = average_estimates(estimates)
    if len(estimates) == 1 or not len(average.draws):
        return average
    draws = np.array([estimate.draws for estimate in estimates])
    seed_count, draw_count = draws.shape
    shape = (seed_count, 10 * RESAMPLE_COUNT)
    rng = np.random.default_rng(0)
    seed_indices = rng.integers(seed_count, size=shape)
    draw_indices = rng.integers(draw_count, size=shape)
    return Estimate(average.value, draws[seed_indices, draw_indices].mean(axis=0))


def _get_tpr_at_fpr(fpr: Floats, tpr: Floats, max_fprs: Floats) -> Floats:
    """Return, for each of `max_fprs`, the highest `tpr` whose `fpr` does not exceed it."""
    return tpr[np.searchsorted(fpr, max_fprs + 1e-12) - 1]


def _compute_positive_rates(ranks: Ints, weights: Ints, threshold_count: int) -> Floats:
    """Return the fraction of `weights` at or above each threshold, with a 0 prepended.

    `ranks` holds the index of each score among the thresholds, which are in descending order.
    """
    rates: Floats = np.bincount(ranks + 1, weights, threshold_count + 1).cumsum() / weights.sum()
    return rates


def bootstrap_roc(positives: Sample, negatives: Sample, seed: int) -> Roc | None:
    """Return the ROC of `positives` against `negatives`, resampled with `seed`, or None if either is empty.

    `negatives.values` may be [texts, keys]. The scores of one text are then resampled together.
    """
    if not positives.values.size or not negatives.values.size:
        return None
    scores = np.concatenate([positives.values, negatives.values.ravel()])
    positive_count = len(positives.values)
    fpr, tpr, _ = roc_curve(np.arange(len(scores)) < positive_count, scores, drop_intermediate=False)
    # The resamples share the thresholds, so each needs only two cumulative sums.
    thresholds, ranks = np.unique(-scores, return_inverse=True)
    max_fprs = np.array(FALSE_POSITIVE_RATES)
    draws = []
    for positive_weights, negative_weights in _draw_resamples([positives, negatives], seed):
        negative_score_weights = negative_weights.repeat(negatives.values.size // len(negative_weights))
        drawn_tpr = _compute_positive_rates(ranks[:positive_count], positive_weights, len(thresholds))
        drawn_fpr = _compute_positive_rates(ranks[positive_count:], negative_score_weights, len(thresholds))
        draws.append([np.trapezoid(drawn_tpr, drawn_fpr), *_get_tpr_at_fpr(drawn_fpr, drawn_tpr, max_fprs)])
    values = [auc(fpr, tpr), *_get_tpr_at_fpr(fpr, tpr, max_fprs)]
    auroc, *tpr_estimates = (
        Estimate(float(value), value_draws)
        for value, value_draws in zip(values, np.array(draws).T, strict=True)
    )
    return Roc(
        positive_count=positive_count,
        negative_count=negatives.values.size,
        auroc=auroc,
        tpr_at_fpr=dict(zip(FALSE_POSITIVE_RATES, tpr_estimates, strict=True)),
        curve=_get_tpr_at_fpr(fpr, tpr, _CURVE_FPR_GRID),
    )
