"""Matches a lexicon against plain text. The matches and their ids are the same for any choice of variants.

Detection of released text depends on every rule here, so a change requires a new lexicon name.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product, zip_longest
from typing import NamedTuple

from watershed.common.digests import digest_json
from watershed.substitution.lexicon import WORD_PATTERN, Entry, Lexicon

_MAX_SENTENCE_CHARACTERS = 1000
_MAX_SITES_PER_SENTENCE = 4
# The number of words on each side of a site that its id covers.
_ID_WORD_COUNT = 5
_ID_LENGTH = 24
# Deliberately simple: a split after an abbreviation only shortens the context of a site.
_SENTENCE_BREAK = re.compile(r"""(?<=[.!?])["'\u201d\u2019)]* (?=["'\u201c\u2018(]*[A-Z])""")
# A variant must not be part of a compound, a contraction, a path or an address.
_JOINED_TO_PREVIOUS = re.compile(r"[\w\-\u2010\u2011/@#.'\u2019]\Z")
_JOINED_TO_NEXT = re.compile(r"[\w\-\u2010\u2011/@'\u2019]|\.\w")
_POSSESSIVE_SUFFIX = re.compile(r"['\u2019]s\b")


class _Occurrence(NamedTuple):
    """The variant `variant_index` of `entry`, at the offset `start` of a sentence."""

    start: int
    entry: Entry
    variant_index: int

    @property
    def end(self) -> int:
        """The offset after the variant."""
        return self.start + len(self.entry.variants[self.variant_index])


@dataclass(frozen=True)
class Match:
    """An occurrence of a variant of `entry` in a paragraph."""

    entry: Entry
    # The index of the variant that the text has.
    variant_index: int
    # The offsets of the variant and of its sentence in the paragraph.
    start: int
    end: int
    sentence_start: int
    sentence_end: int
    # The offset of the variant in the canonical paragraph, which has the first variant at every match.
    canonical_start: int
    # A digest of the variants and the nearby canonical words.
    id: str
    # The same for the words on one side alone, for each side that has the full number of words.
    partial_ids: tuple[str, ...]


def match_paragraph(text: str, lexicon: Lexicon) -> tuple[list[Match], str]:
    """Return the matches of `lexicon` in the paragraph `text`, and the canonical form of `text`."""
    matches = []
    canonical_sentences = []
    canonical_length = 0
    breaks = [0, *(separator.end() for separator in _SENTENCE_BREAK.finditer(text)), len(text)]
    for sentence_start, sentence_end in pairwise(breaks):
        sentence = text[sentence_start:sentence_end]
        occurrences = _find_stable_occurrences(sentence, lexicon)
        canonical_sentence, canonical_occurrences = _apply_variants(
            sentence, occurrences, [0] * len(occurrences)
        )
        is_protected = bool(occurrences and lexicon.protected_sentence.search(canonical_sentence))
        for occurrence, canonical in zip(occurrences, canonical_occurrences, strict=True):
            if is_protected and not occurrence.entry.is_custom:
                continue
            site_id, partial_ids = _compute_ids(canonical_sentence, canonical)
            matches.append(
                Match(
                    entry=occurrence.entry,
                    variant_index=occurrence.variant_index,
                    start=sentence_start + occurrence.start,
                    end=sentence_start + occurrence.end,
                    sentence_start=sentence_start,
                    sentence_end=sentence_end,
                    canonical_start=canonical_length + canonical.start,
                    id=site_id,
                    partial_ids=partial_ids,
                )
            )
        canonical_sentences.append(canonical_sentence)
        canonical_length += len(canonical_sentence)
    return matches, "".join(canonical_sentences)


def _find_stable_occurrences(sentence: str, lexicon: Lexicon) -> list[_Occurrence]:
    """Return the occurrences in `sentence` if every choice of variants gives the same ones, and otherwise [].

    One variant may decide the conditions of a neighbour, which would make a site depend on a coin.
    """
    occurrences = list(_iter_occurrences(sentence, lexicon))
    for variant_indices in product((0, 1), repeat=len(occurrences)):
        alternative, expected_occurrences = _apply_variants(sentence, occurrences, variant_indices)
        if alternative != sentence and list(_iter_occurrences(alternative, lexicon)) != expected_occurrences:
            return []
    return occurrences


def _iter_occurrences(sentence: str, lexicon: Lexicon) -> Iterator[_Occurrence]:
    """Yield the first occurrences in `sentence` whose conditions are met. They do not overlap or touch."""
    if len(sentence) > _MAX_SENTENCE_CHARACTERS:
        return
    occurrence_count = 0
    min_start = 0
    words = list(WORD_PATTERN.finditer(sentence))
    for word, next_word in zip_longest(words, words[1:]):
        candidates = lexicon.list_candidates(word[0], next_word[0] if next_word else "")
        if not candidates or word.start() < min_start:
            continue
        occurrence = _select_candidate(sentence, word.start(), candidates)
        if occurrence:
            yield occurrence
            occurrence_count += 1
            if occurrence_count == _MAX_SITES_PER_SENTENCE:
                return
            min_start = occurrence.end + len(" ") + 1


def _select_candidate(
    sentence: str, start: int, candidates: Iterable[tuple[Entry, int]]
) -> _Occurrence | None:
    if _JOINED_TO_PREVIOUS.match(sentence[start - 1 : start]):
        return None
    for entry, variant_index in candidates:
        variant = entry.variants[variant_index]
        end = start + len(variant)
        if (
            sentence.startswith(variant, start)
            and _is_word_end(sentence, end, entry)
            and entry.is_applicable(sentence[:start], sentence[end:].rstrip())
        ):
            return _Occurrence(start, entry, variant_index)
    return None


def _is_word_end(sentence: str, offset: int, entry: Entry) -> bool:
    """Return whether a variant of `entry` may end at `offset` in `sentence`."""
    if entry.allows_possessive and _POSSESSIVE_SUFFIX.match(sentence, offset):
        return True
    return not _JOINED_TO_NEXT.match(sentence, offset)


def _apply_variants(
    sentence: str, occurrences: Sequence[_Occurrence], variant_indices: Sequence[int]
) -> tuple[str, list[_Occurrence]]:
    """Return `sentence` with `variant_indices` at its `occurrences`, and the occurrences in that text."""
    text = ""
    new_occurrences = []
    copied_end = 0
    for occurrence, variant_index in zip(occurrences, variant_indices, strict=True):
        text += sentence[copied_end : occurrence.start]
        new_occurrences.append(_Occurrence(len(text), occurrence.entry, variant_index))
        text += occurrence.entry.variants[variant_index]
        copied_end = occurrence.end
    return text + sentence[copied_end:], new_occurrences


def _compute_ids(canonical_sentence: str, occurrence: _Occurrence) -> tuple[str, tuple[str, ...]]:
    """Return the id and partial ids of `occurrence`, which ignore its context's punctuation and case."""
    variants = occurrence.entry.variants
    words_before = WORD_PATTERN.findall(canonical_sentence[: occurrence.start].lower())[-_ID_WORD_COUNT:]
    words_after = WORD_PATTERN.findall(canonical_sentence[occurrence.end :].lower())[:_ID_WORD_COUNT]
    partial_ids = tuple(
        digest_json(side, variants, words)[:_ID_LENGTH]
        for side, words in (("before", words_before), ("after", words_after))
        if len(words) == _ID_WORD_COUNT
    )
    return digest_json("site", variants, words_before, words_after)[:_ID_LENGTH], partial_ids
