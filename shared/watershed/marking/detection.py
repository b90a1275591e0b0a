"""Scores documents under substitution keys, with the coins of a key alone or of its ledger."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from watershed.corpus import Document
from watershed.errors import WatershedError
from watershed.ledger.database import open_ledger, read_header
from watershed.ledger.sites import read_published_index
from watershed.schemes.substitution import Substitution
from watershed.substitution.glossary import read_glossary
from watershed.substitution.sites import SiteFinder
from watershed.watermark.detector import Scores
from watershed.watermark.key import Key
from watershed.watermark.site_detector import (
    ObservedVariants,
    make_site_scores,
    observe_variants,
    score_variants,
)


class SiteScorer:
    """Scores the substitution keys among `keys`, with any of `ledger_paths` and the glossary at
    `glossary_path`.
    """

    def __init__(self, keys: Sequence[Key], ledger_paths: Sequence[Path], glossary_path: Path | None) -> None:
        self._glossary = read_glossary(glossary_path)
        self._ledger_paths = {read_header(path).key_fingerprint: path for path in ledger_paths}
        fingerprints = {key.fingerprint for key in keys}
        for fingerprint, path in self._ledger_paths.items():
            if fingerprint not in fingerprints:
                raise WatershedError(f"The ledger {path} matches none of the keys. Pass its key with --key.")

    def score_documents(self, documents: Sequence[Document], keys: Sequence[Key]) -> Iterator[Scores]:
        """Yield the scores of `documents` under each of `keys`, which have the same scheme."""
        scheme = keys[0].scheme
        assert isinstance(scheme, Substitution)
        finder = SiteFinder(scheme, self._glossary)
        observations = [observe_variants(finder, document.text, document.markup) for document in documents]
        for key in keys:
            ledger_path = self._ledger_paths.get(key.fingerprint)
            yield (
                _score_with_ledger(key, ledger_path, observations)
                if ledger_path
                else score_variants([key], observations)
            )


def _score_with_ledger(key: Key, ledger_path: Path, observations: Sequence[ObservedVariants]) -> Scores:
    totals = []
    site_counts = []
    with open_ledger(ledger_path, key, writing=False) as ledger:
        for observation in observations:
            agreements = [
                published_index == variant_index
                for site_id, variant_index in observation.items()
                if (published_index := read_published_index(ledger, site_id)) is not None
            ]
            totals.append([sum(agreements)])
            site_counts.append(len(agreements))
    return make_site_scores(totals, site_counts, key_count=1)
