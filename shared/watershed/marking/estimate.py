"""Estimates what `mark` will yield and how long it will take. It flips no coin and writes nothing."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from scipy.stats import binomtest

from watershed.contracts.v1.tables_pb2 import Pair
from watershed.corpus.edits import SourceDocument
from watershed.corpus.prose import extract_prose
from watershed.ledger.database import open_ledger
from watershed.ledger.passages import PassageTable, compute_passage_id
from watershed.ledger.sites import is_reused_site
from watershed.marking.gating import gate_pairs, load_models
from watershed.marking.passages import decode_passage, find_passages
from watershed.marking.substitution import SubstitutionSettings
from watershed.substitution.sites import Site, SiteFinder
from watershed.watermark.key import Key

GATE_SAMPLE_SIZE = 100
_MAX_SAMPLE_EDITS = 10
# The ledger is opened once for each batch, so that a writer waits for one batch at most.
_LOOKUP_BATCH_SIZE = 2000
# `mark` finds the sites once to ingest them, once to check their copies, and once to publish them.
_CORPUS_PASS_COUNT = 3


@dataclass(frozen=True)
class SampleEdit:
    """A site that passed the gate. Its `variants` are sorted, and a coin will choose between them."""

    document: str
    before: str
    variants: list[str]
    after: str


@dataclass
class MarkingEstimate:
    """The result of `estimate_marking`. A field that cannot be estimated is None."""

    documents: int = 0
    words: int = 0
    # The number of distinct sites or, under a rewriting key, passages.
    candidates: int = 0
    # The number of those that the ledger has a result for, and the number of pairs among them.
    done: int = 0
    done_pairs: int = 0
    # The number of further sites in corrected sentences of marked text, which will be left unchanged.
    reused: int = 0
    # The number of new sites that were gated for this estimate.
    sampled: int = 0
    # The expected number of pairs, including `done_pairs`, and its 95% confidence interval.
    pairs: int | None = None
    min_pairs: int | None = None
    max_pairs: int | None = None
    # The wall-clock time of `mark` on this machine, including loading the models.
    seconds: float | None = None
    sample_edits: list[SampleEdit] = field(default_factory=list)
    # The number of words that cannot be edited, by reason.
    skipped: dict[str, int] = field(default_factory=dict)
    # The pairs and queries that a first audit needs, by training regime and access level.
    needs: list[dict[str, Any]] = field(default_factory=list)


class _Candidate(NamedTuple):
    id: str
    document_label: str
    # None for a passage of a rewriting scheme.
    site: Site | None


class MarkingEstimator:
    """Estimates the marking of one corpus with `key`. The ledger at `ledger_path` is read if it exists."""

    def __init__(self, key: Key, ledger_path: Path | None) -> None:
        self._key = key
        self._ledger_path = ledger_path if ledger_path and ledger_path.exists() else None
        self._estimate = MarkingEstimate()
        self._skipped_words: Counter[str] = Counter()

    def estimate_rewriting(self, documents: Iterable[SourceDocument]) -> MarkingEstimate:
        """Count the passages of `documents`. The pairs and the time depend on the rewrites."""
        self._sample_new_candidates(self._iter_passages(documents))
        return self._estimate

    def estimate_substitution(
        self, documents: Iterable[SourceDocument], settings: SubstitutionSettings
    ) -> MarkingEstimate:
        """Find all sites of `documents` under `settings`, and extrapolate from gating a sample."""
        assert self._key.path
        start_time = time.perf_counter()
        load_models(settings, self._key.path)
        # Otherwise this one-time cost would count in each pass.
        settings.finder.compile_lexicon()
        load_end_time = time.perf_counter()
        sample = self._sample_new_candidates(self._iter_sites(documents, settings.finder))
        scan_end_time = time.perf_counter()
        accepted_count = self._gate_sample(sample, settings, self._key.path)
        seconds_per_site = (time.perf_counter() - scan_end_time) / max(len(sample), 1)

        estimate = self._estimate
        estimate.sampled = len(sample)
        _extrapolate_pairs(estimate, accepted_count)
        load_seconds = load_end_time - start_time
        scan_seconds = _CORPUS_PASS_COUNT * (scan_end_time - load_end_time)
        gate_seconds = seconds_per_site * (estimate.candidates - estimate.done)
        estimate.seconds = round(load_seconds + scan_seconds + gate_seconds, 1)
        return estimate

    def _count_document(self, document: SourceDocument) -> None:
        self._estimate.documents += bool(document.text.strip())
        self._estimate.words += len(document.text.split())

    def _iter_sites(self, documents: Iterable[SourceDocument], finder: SiteFinder) -> Iterator[_Candidate]:
        for document in documents:
            self._count_document(document)
            for site in finder.find_sites(document.text, document.markup, self._skipped_words):
                yield _Candidate(site.id, document.label, site)

    def _iter_passages(self, documents: Iterable[SourceDocument]) -> Iterator[_Candidate]:
        for document in documents:
            self._count_document(document)
            self._skipped_words.update(extract_prose(document.text, document.markup).skipped_words)
            for start, end in find_passages(document.text, document.markup):
                passage = decode_passage(document.text[start:end], document.markup)
                yield _Candidate(compute_passage_id(passage), document.label, None)

    def _sample_new_candidates(self, candidates: Iterator[_Candidate]) -> list[_Candidate]:
        """Count `candidates`, and return a uniform reservoir sample of the distinct new ones."""
        random = Random(0)
        sample: list[_Candidate] = []
        new_count = 0
        distinct_candidates = _iter_distinct(candidates)
        while batch := list(islice(distinct_candidates, _LOOKUP_BATCH_SIZE)):
            for candidate in self._select_new_candidates(batch):
                new_count += 1
                # Inserting at a random index keeps the sample in random order.
                sample.insert(random.randrange(new_count), candidate)
                del sample[GATE_SAMPLE_SIZE:]
        self._estimate.candidates = self._estimate.done + new_count
        self._estimate.skipped = dict(self._skipped_words.most_common())
        return sample

    def _select_new_candidates(self, candidates: list[_Candidate]) -> list[_Candidate]:
        """Return the `candidates` that `mark` would draft, and count the others."""
        if self._ledger_path is None:
            return candidates
        new_candidates = []
        with open_ledger(self._ledger_path, self._key, writing=False, exclusive_to_key=True) as ledger:
            passages = PassageTable(ledger)
            for candidate in candidates:
                records = passages.query_records("id = ?", candidate.id)
                if records:
                    self._estimate.done += 1
                    self._estimate.done_pairs += len(records[0].rewrites) == 2
                elif candidate.site and is_reused_site(ledger, candidate.site):
                    self._estimate.reused += 1
                else:
                    new_candidates.append(candidate)
        return new_candidates

    def _gate_sample(self, sample: list[_Candidate], settings: SubstitutionSettings, key_path: Path) -> int:
        """Gate the sites of `sample`, save some as sample edits, and return the number that pass."""
        labelled_sites = [(label, site) for _, label, site in sample if site]
        pairs = [Pair(id=site.id, first=site.twins[0], second=site.twins[1]) for _, site in labelled_sites]
        decisions = gate_pairs(settings, key_path, pairs)
        edits = [
            SampleEdit(label, site.sentence_before, sorted(site.variants), site.sentence_after)
            for (label, site), decision in zip(labelled_sites, decisions, strict=True)
            if decision.rewrites
        ]
        self._estimate.sample_edits = edits[:_MAX_SAMPLE_EDITS]
        return len(edits)


def _iter_distinct(candidates: Iterable[_Candidate]) -> Iterator[_Candidate]:
    seen_ids = set()
    for candidate in candidates:
        if candidate.id not in seen_ids:
            seen_ids.add(candidate.id)
            yield candidate


def _extrapolate_pairs(estimate: MarkingEstimate, accepted_count: int) -> None:
    """Set the pair counts of `estimate`, given that `accepted_count` of its sampled sites passed the gate."""
    known_count = estimate.done_pairs + accepted_count
    unsampled_count = estimate.candidates - estimate.done - estimate.sampled
    estimate.pairs = estimate.min_pairs = estimate.max_pairs = known_count
    if unsampled_count:
        # The pass rate's interval, widened by the variance of the unsampled sites' own count.
        pass_rate = accepted_count / estimate.sampled
        interval = binomtest(accepted_count, estimate.sampled).proportion_ci()
        widening = (1 + estimate.sampled / unsampled_count) ** 0.5
        min_rate = max(pass_rate - (pass_rate - interval.low) * widening, 0)
        max_rate = min(pass_rate + (interval.high - pass_rate) * widening, 1)
        estimate.pairs += round(pass_rate * unsampled_count)
        estimate.min_pairs += round(min_rate * unsampled_count)
        estimate.max_pairs += round(max_rate * unsampled_count)
