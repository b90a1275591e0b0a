"""Parses a chat model's word substitutions, and keeps those that can be sites."""

import re
from collections import Counter
from collections.abc import Iterator

from pydantic import ValidationError

from watershed.substitution.glossary import Proposal
from watershed.substitution.lexicon import WORD_PATTERN, Lexicon
from watershed.substitution.matching import match_paragraph

_MAX_ANSWER_LINES = 20
_ANCHOR_WORD_COUNT = 2
_SUBSTITUTION_LINE = re.compile(r"(?:\d+[.)]|\W)*(?P<original>\w.*?)\W*=>\W*(?P<replacement>\w.*?)\W*")
_MAX_LINE_CHARACTERS = 200
_SENTENCE_END = re.compile(r"[.!?]")
# The words are English. In other languages, only the review catches these.
_PROTECTED_WORD = re.compile(
    r"\d|n['\u2019]t\b|\b(?:no|not|never|none|nor|neither|without|cannot|may|might|could|would|should|must|"
    r"alleg\w+|reportedly|apparently|possibl[ey]|probabl[ey]|perhaps|(?:un)?likely|seem\w*|"
    r"sa(?:id|ys?)|told|claim\w*|den(?:y|ie[sd])|admit\w*|accus\w+|"
    r"one|two|three|four|five|six|seven|eight|nine|ten|hundreds?|thousands?|[mb]illions?|percent)\b"
)


def parse_proposals(
    paragraph: str, answer: str, lexicon: Lexicon, rejection_counts: Counter[str]
) -> Iterator[Proposal]:
    """Yield the substitutions in `answer` that add a site to those of `lexicon` in `paragraph`.

    The others are counted in `rejection_counts`, by reason.
    """
    existing_ids = {match.id for match in match_paragraph(paragraph, lexicon)[0]}
    for line in filter(str.strip, answer.splitlines()[:_MAX_ANSWER_LINES]):
        proposal = _parse_line(paragraph, line)
        if isinstance(proposal, str):
            rejection_counts[proposal] += 1
            continue
        extended_lexicon = lexicon.extend([proposal.make_entry()])
        site_ids = {match.id for match in match_paragraph(paragraph, extended_lexicon)[0]}
        # The ids of existing sites must not change, so that they keep their coins.
        if site_ids > existing_ids:
            lexicon = extended_lexicon
            existing_ids = site_ids
            yield proposal
        else:
            rejection_counts["too close to another site"] += 1


def _parse_line(paragraph: str, line: str) -> Proposal | str:
    """Return the proposal for `paragraph` in `line`, or the reason to reject it."""
    substitution = _SUBSTITUTION_LINE.fullmatch(line) if len(line) <= _MAX_LINE_CHARACTERS else None
    if substitution is None:
        return "unreadable"
    variants = (substitution["original"], substitution["replacement"])
    occurrences = list(re.finditer(rf"(?<!\w){re.escape(variants[0])}(?!\w)", paragraph))
    if len(occurrences) != 1:
        return "not exactly once in the paragraph"
    if any(variant != variant.lower() or _PROTECTED_WORD.search(variant) for variant in variants):
        return "protected word"
    start, end = occurrences[0].span()
    words_before = _SENTENCE_END.split(paragraph[:start])[-1].split()[-_ANCHOR_WORD_COUNT:]
    # A condition sees only the site's own sentence.
    words_after = _SENTENCE_END.split(paragraph[end:], maxsplit=1)[0].split()[:_ANCHOR_WORD_COUNT]
    if not WORD_PATTERN.search(" ".join(words_before)):
        return "no context"
    try:
        return Proposal(before=" ".join(words_before), variants=variants, after=" ".join(words_after))
    except ValidationError:
        return "not 1 to 3 other words"
