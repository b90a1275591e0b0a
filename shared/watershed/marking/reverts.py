"""Implements `watershed revert`, which publishes a site or passage as its original and keeps its coin."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from watershed.errors import WatershedError
from watershed.ledger import corrections, sites
from watershed.ledger.database import Ledger
from watershed.ledger.passages import PassageRecord, PassageTable
from watershed.marking.review.rows import parse_row_id

# This bounds the number of forms of one sentence, which is exponential in it.
_MAX_SITES_PER_SENTENCE = 10
_MIN_TEXT_WORDS = 4


@dataclass(frozen=True)
class RevertedText:
    """A site or passage that `revert` selected."""

    id: str
    # The site's sentence or the passage, as the corpus had it.
    original: str


class _Candidate(NamedTuple):
    """A sentence with sites, or a passage."""

    ids: list[str]
    # The texts that it may have in a corpus or a release.
    forms: Iterable[str]


def revert_passages(ledger: Ledger, ids: Sequence[str], texts: Sequence[str]) -> list[RevertedText]:
    """Revert the sites or passages of `ledger` with `ids`, and those in each of `texts`, and return them."""
    passage_ids = [parse_row_id(value) for value in ids]
    for text in texts:
        passage_ids += _find_ids(ledger, text)
    passages = PassageTable(ledger)
    records = [_require_marked_record(passages, passage_id) for passage_id in dict.fromkeys(passage_ids)]
    reverted_ids = corrections.read_reverts(ledger)
    new_ids = (record.id for record in records if record.id not in reverted_ids)
    corrections.record_corrections(ledger, corrections.CorrectionKind.REVERT, new_ids)
    return [RevertedText(record.id, record.original) for record in records]


def _require_marked_record(passages: PassageTable, passage_id: str) -> PassageRecord:
    records = passages.query_records("id = ?", passage_id)
    if not records:
        raise WatershedError(
            f"The ledger {passages.ledger.path} has no id {passage_id[:40]!r}. Copy the id from a review "
            "file, or pass the sentence with --text."
        )
    if not records[0].rewrites:
        raise WatershedError(f"{passage_id} was rejected, so its text has not changed. Omit this id.")
    if records[0].nonce is None:
        raise WatershedError(
            f"{passage_id} has no coin yet, so it has not been released. Reject it in the review file, or "
            "finish `watershed mark` and then revert it."
        )
    return records[0]


def _normalize_text(text: str) -> str:
    """Return the case-folded words of `text`, with a space before and after each."""
    words = re.findall(r"\w+", text.casefold())
    return f" {' '.join(words)} "


def _find_ids(ledger: Ledger, text: str) -> list[str]:
    """Return the ids of the sentences or passages that `text` contains, or of the one that contains it."""
    query = _normalize_text(text)
    if len(query.split()) < _MIN_TEXT_WORDS:
        raise WatershedError(f"--text must have at least {_MIN_TEXT_WORDS} words, got {text!r}.")
    iter_candidates = _iter_sentences if ledger.key.uses_sites else _iter_passages
    equal_ids = []
    contained_ids = []
    containing_candidates = []
    for candidate in iter_candidates(ledger):
        forms = [_normalize_text(form) for form in candidate.forms]
        if query in forms:
            equal_ids += candidate.ids
        elif any(form in query for form in forms):
            contained_ids += candidate.ids
        elif any(query in form for form in forms):
            containing_candidates.append(candidate)
    if equal_ids or contained_ids:
        return equal_ids or contained_ids
    if len(containing_candidates) > 1:
        raise WatershedError(
            f"--text {text[:80]!r} matches {len(containing_candidates):,} marked texts. Pass the whole "
            "sentence, or an id."
        )
    if not containing_candidates:
        raise WatershedError(
            f"No marked text in the ledger {ledger.path} matches {text[:80]!r}. Pass the sentence as it was "
            "first marked or released, without markup."
        )
    return containing_candidates[0].ids


def _iter_passages(ledger: Ledger) -> Iterator[_Candidate]:
    for record in PassageTable(ledger).query_records("published IS NOT NULL"):
        yield _Candidate([record.id], (record.original, record.released_text))


def _iter_sentences(ledger: Ledger) -> Iterator[_Candidate]:
    sites_by_sentence = defaultdict(list)
    for site in sites.iter_published_sites(ledger):
        sites_by_sentence[site.make_sentence(site.original_index)].append(site)
    for sentence, sentence_sites in sites_by_sentence.items():
        yield _Candidate([site.id for site in sentence_sites], _list_sentence_forms(sentence, sentence_sites))


def _list_sentence_forms(sentence: str, sentence_sites: Sequence[sites.SiteRecord]) -> set[str]:
    """Return `sentence` with every combination of the variants of `sentence_sites`."""
    forms = {sentence}
    # From right to left, so that a replacement does not move the remaining sites.
    for site in sorted(sentence_sites[:_MAX_SITES_PER_SENTENCE], key=lambda site: len(site.sentence_after)):
        start = len(site.sentence_before)
        end = len(sentence) - len(site.sentence_after)
        forms |= {form[:start] + variant + form[end:] for form in forms for variant in site.variants}
    return forms
