"""Finds the passages of a document that may be rewritten: consecutive complete sentences of plain prose.

A sentence that contains a quotation, a URL, code or markup is excluded from all passages, so it is never
rewritten.
"""

import html
import re
from collections.abc import Iterator, Sequence

from watershed.corpus.prose import Paragraph, encode_prose, extract_prose
from watershed.corpus.sentences import NOT_PROSE, find_sentences

MIN_PASSAGE_WORDS = 12
# A passage ends with the sentence that brings it to this length.
TARGET_PASSAGE_WORDS = 35
MAX_PASSAGE_WORDS = 120
_MAX_SENTENCE_WORDS = MAX_PASSAGE_WORDS - TARGET_PASSAGE_WORDS

# A start and an end offset.
Span = tuple[int, int]

_COMPLETE_SENTENCE = re.compile(r"(?![a-z])\w.*[.!?]")
_WHITESPACE = re.compile(r"\s+")


def find_passages(text: str, markup: str, exempt_selectors: Sequence[str] = ()) -> Iterator[Span]:
    """Yield the span of each passage in `text`, in order. `markup` is "text", "markdown" or "html".

    No passage contains text of an element that matches a CSS selector in `exempt_selectors`.
    """
    paragraphs = extract_prose(text, markup, exempt_selectors).paragraphs
    # The HTML parser may move misnested text, so reading order is not always source order.
    yield from sorted(span for paragraph in paragraphs for span in _group_sentences(paragraph))


def decode_passage(source_text: str, markup: str) -> str:
    """Convert a passage's `source_text`, written in `markup`, to the line of prose that the model reads."""
    prose = html.unescape(source_text) if markup == "html" else source_text
    return _WHITESPACE.sub(lambda match: " " if "\n" in match[0] or "\r" in match[0] else match[0], prose)


def encode_passage(prose: str, markup: str) -> str:
    """Escape `prose` for insertion into a document that is written in `markup`."""
    return encode_prose(prose, markup)


def _group_sentences(paragraph: Paragraph) -> Iterator[Span]:
    """Group the consecutive rewritable sentences of `paragraph`, and yield each group's source span."""
    passage_start = 0
    passage_span = (0, 0)
    # Zero while no passage is open.
    passage_word_count = 0
    for start, end in find_sentences(paragraph.text):
        sentence = paragraph.text[start:end]
        word_count = len(sentence.split())
        sentence_span = paragraph.locate_span(start, end) if _is_rewritable(sentence, word_count) else None
        extended_span = None
        if sentence_span and 0 < passage_word_count < TARGET_PASSAGE_WORDS:
            extended_span = paragraph.locate_span(passage_start, end)
        if extended_span:
            passage_span = extended_span
            passage_word_count += word_count
            continue
        if passage_word_count >= MIN_PASSAGE_WORDS:
            yield passage_span
        passage_word_count = 0
        if sentence_span:
            passage_start = start
            passage_span = sentence_span
            passage_word_count = word_count
    if passage_word_count >= MIN_PASSAGE_WORDS:
        yield passage_span


def _is_rewritable(sentence: str, word_count: int) -> bool:
    if word_count > _MAX_SENTENCE_WORDS:
        return False
    return _COMPLETE_SENTENCE.fullmatch(sentence) is not None and not NOT_PROSE.search(sentence)
