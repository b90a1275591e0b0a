"""`watershed mark --dry-run`: estimates the pairs that a corpus will yield, and the time to mark it."""

from pathlib import Path

from watershed import plugins
from watershed.auditing.power import estimate_sample_sizes
from watershed.common.atomic_files import PathLike
from watershed.common.defaults import DEFAULT_ALPHA, DEFAULT_PRECISION, DEFAULT_TEXT_COLUMN
from watershed.corpus.editing import check_corpus, iter_source_documents
from watershed.marking.estimate import MarkingEstimate, MarkingEstimator
from watershed.marking.settings import (
    check_glossary_supported,
    check_precision,
    load_marking_key,
    load_substitution_settings,
)

__all__ = ["MarkingEstimate", "estimate_marking"]


def estimate_marking(
    corpus: PathLike,
    key: PathLike,
    ledger: PathLike | None = None,
    *,
    text_column: str = DEFAULT_TEXT_COLUMN,
    glossary: PathLike | None = None,
    model: str | None = None,
    precision: str = DEFAULT_PRECISION,
) -> MarkingEstimate:
    """Return an estimate of `mark` on `corpus` with the key file `key`. Nothing is written.

    If `ledger` exists, its sites count as done. `text_column`, `glossary`, `model` and `precision` are those
    of `mark`. For a key with a rewriting scheme, only the passages are counted.
    """
    marking_key = load_marking_key(Path(key))
    glossary_path = Path(glossary) if glossary else None
    check_precision(precision)
    check_glossary_supported(marking_key, glossary_path)
    check_corpus(Path(corpus), text_column)
    documents = iter_source_documents(Path(corpus), text_column)
    estimator = MarkingEstimator(marking_key, Path(ledger) if ledger else None)
    if marking_key.uses_sites:
        plugins.load("stages", "watermarker").check_installed()
        settings = load_substitution_settings(marking_key, glossary_path, model, precision)
        estimate = estimator.estimate_substitution(documents, settings)
    else:
        estimate = estimator.estimate_rewriting(documents)
    estimate.needs = estimate_sample_sizes([marking_key], DEFAULT_ALPHA)
    return estimate
