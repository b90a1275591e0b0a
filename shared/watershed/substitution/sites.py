"""Finds the sites of a document that may be edited, with the context in which models read each one."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from watershed.corpus.edits import Replacement, apply_replacements
from watershed.corpus.prose import Paragraph, encode_prose, extract_prose
from watershed.schemes.substitution import Substitution
from watershed.substitution.glossary import Glossary
from watershed.substitution.lexicon import Variants, load_lexicon
from watershed.substitution.matching import Match, match_paragraph

_CONTEXT_WORDS_BEFORE = 24
_CONTEXT_WORDS_AFTER = 8
# These bound the tokens of a context that has very long words.
_MAX_CONTEXT_CHARACTERS_BEFORE = 240
_MAX_CONTEXT_CHARACTERS_AFTER = 80
# A model needs a prompt before the site.
_MIN_CONTEXT_WORDS_BEFORE = 2
# A capital letter after a colon usually starts a title, or a quotation that has no quotation marks.
_UNMARKED_QUOTATION_START = re.compile(r": [A-Z]")


@dataclass(frozen=True)
class Site:
    """An occurrence of a site in a document."""

    id: str
    partial_ids: tuple[str, ...]
    variants: Variants
    # The index of the variant that the document has.
    variant_index: int
    # The offsets of that variant in the document's source.
    start: int
    end: int
    # The rest of the sentence, as the document has it.
    sentence_before: str
    sentence_after: str
    # The nearby text with every other site in canonical form, so that it does not depend on any coin.
    context_before: str
    context_after: str

    @property
    def twins(self) -> tuple[str, str]:
        """The context with each of the variants."""
        first, second = (self.context_before + variant + self.context_after for variant in self.variants)
        return first, second


class SiteFinder:
    """Finds sites by the lexicon of `scheme` and by `glossary`.

    `is_in_language` takes a paragraph and a language code. The lexicon applies where it returns True.
    """

    def __init__(
        self,
        scheme: Substitution,
        glossary: Glossary | None = None,
        is_in_language: Callable[[str, str], bool] = lambda *_: True,
    ) -> None:
        self._glossary = glossary or Glossary()
        self._lexicon = load_lexicon(scheme.lexicon, scheme.dialect)
        if self._glossary.add or self._glossary.proposed:
            self._lexicon = self._lexicon.extend(self._glossary.list_entries())
        self._is_in_language = is_in_language

    def compile_lexicon(self) -> None:
        """Compile all conditions of the lexicon, which are otherwise compiled on first use."""
        for entry in self._lexicon.entries:
            entry.conditions.compile_patterns()

    def find_sites(self, text: str, markup: str, skipped_words: Counter[str] | None = None) -> list[Site]:
        """Return the sites of the document `text` in order, which is written in `markup`.

        The number of words that cannot be edited is added to `skipped_words`, by reason.
        """
        prose = extract_prose(text, markup, self._glossary.exempt)
        is_counting = skipped_words is not None
        skipped_words = Counter() if skipped_words is None else skipped_words
        skipped_words.update(prose.skipped_words)
        sites: list[Site] = []
        preceding_text = ""
        for paragraph in prose.paragraphs:
            matches, canonical_text = match_paragraph(paragraph.text, self._lexicon)
            if self._lexicon.protected_paragraph.search(canonical_text):
                skipped_words["correction or notice"] += len(paragraph.text.split())
                matches = []
            elif (matches or is_counting) and not self._is_in_language(
                canonical_text, self._lexicon.language
            ):
                skipped_words["language with no lexicon"] += len(paragraph.text.split())
                matches = [match for match in matches if match.entry.is_custom]
            canonical_text = preceding_text + canonical_text
            sites += self._make_sites(paragraph, matches, canonical_text, len(preceding_text))
            preceding_text = canonical_text[-_MAX_CONTEXT_CHARACTERS_BEFORE:] + " "
        return sites

    def _make_sites(
        self, paragraph: Paragraph, matches: list[Match], canonical_text: str, canonical_offset: int
    ) -> Iterator[Site]:
        """Yield the editable `matches`. `paragraph` starts at `canonical_offset` in `canonical_text`."""
        for match in matches:
            variants = match.entry.variants
            source_span = paragraph.locate_span(match.start, match.end)
            canonical_start = canonical_offset + match.canonical_start
            context_before = _get_context_before(canonical_text, canonical_start)
            context_after = _get_context_after(canonical_text, canonical_start + len(variants[0]))
            if (
                source_span is None
                or len(context_before.split()) < _MIN_CONTEXT_WORDS_BEFORE
                or not context_after
                or not self._glossary.is_sampled(match.id)
            ):
                continue
            sentence_before = paragraph.text[match.sentence_start : match.start]
            sentence_after = paragraph.text[match.end : match.sentence_end].rstrip()
            if _UNMARKED_QUOTATION_START.search(sentence_before):
                continue
            if self._glossary.is_forbidden(sentence_before, variants, sentence_after):
                continue
            yield Site(
                id=match.id,
                partial_ids=match.partial_ids,
                variants=variants,
                variant_index=match.variant_index,
                start=source_span[0],
                end=source_span[1],
                sentence_before=sentence_before,
                sentence_after=sentence_after,
                context_before=context_before,
                context_after=context_after,
            )


def apply_variants(text: str, markup: str, choices: Iterable[tuple[Site, int]]) -> str:
    """Return `text`, which is written in `markup`, with `choices`: (site, variant index) tuples in order."""
    replacements = [
        Replacement(site.start, site.end, encode_prose(site.variants[index], markup))
        for site, index in choices
        if index != site.variant_index
    ]
    return apply_replacements(text, replacements)


def _get_context_before(text: str, offset: int) -> str:
    """Return the whole words of `text` that precede `offset`, with the separator before that offset."""
    start = max(offset - _MAX_CONTEXT_CHARACTERS_BEFORE, 0)
    words = text[start:offset].split(" ")
    if start:
        del words[0]
    return " ".join(words[-_CONTEXT_WORDS_BEFORE - 1 :])


def _get_context_after(text: str, offset: int) -> str:
    """Return the whole words of `text` that follow `offset`, with the separator after that offset."""
    end = offset + _MAX_CONTEXT_CHARACTERS_AFTER
    words = text[offset:end].split(" ")
    if end < len(text):
        del words[-1]
    return " ".join(words[: _CONTEXT_WORDS_AFTER + 1])
