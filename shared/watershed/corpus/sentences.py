"""Splits prose at sentence boundaries."""

import re
from collections.abc import Iterator

import sentencex

# sentencex takes quadratic time on some punctuation, so it receives at most this many characters at once.
_WINDOW_CHARACTERS = 4000
# Matches abbreviations after which sentencex may end a sentence: titles, and dotted ones such as "a.m.".
_ABBREVIATION = re.compile(
    r"(?<!\w)(?:Mr|Mrs|Ms|Mx|Dr|Prof|Gov|Sen|Rep|Ft|Mass|Atty|Cllr|Vol|approx|[A-Za-z]\.[A-Za-z])\.\Z"
)
_MAX_ABBREVIATION_CHARACTERS = 8
# Matches the whitespace between two sentences, and an opening mark that sentencex left in the first.
_SEPARATOR_END = re.compile(r"""\s["'\u2018\u201c(\[]?\Z""")
# Matches quotation marks, markup, URLs, email addresses and control characters.
NOT_PROSE = re.compile(
    r"""["\u201c-\u201f\u00ab\u00bb\u300c\u300d*_`~|#\\<>{}\[\]=@\x00-\x08\x0b\x0c\x0e-\x1f\ufffd]"""
    r"|(?<!\S)['\u2018]|://|\w\.[a-z]{2,}\b|&#?\w+;"
)


def find_sentences(paragraph: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end offsets of each sentence of `paragraph`, without surrounding whitespace."""
    start = len(paragraph) - len(paragraph.lstrip())
    for boundary in _find_boundaries(paragraph):
        separator = _SEPARATOR_END.search(paragraph, max(boundary - 2, start), boundary)
        if separator is None:
            continue
        next_start = separator.start() + 1
        if paragraph[next_start].islower() or paragraph[next_start].isspace():
            continue
        end = next_start
        while paragraph[end - 1].isspace():
            end -= 1
        if not _ABBREVIATION.search(paragraph, max(end - _MAX_ABBREVIATION_CHARACTERS, 0), end):
            yield start, end
            start = next_start
    end = len(paragraph.rstrip())
    if start < end:
        yield start, end


def split_sentences(text: str) -> list[str]:
    """Split `text` at each sentence boundary and line break, and return the non-empty parts."""
    return [line[start:end] for line in text.split("\n") for start, end in find_sentences(line)]


def group_sentences(text: str, min_words: int) -> Iterator[str]:
    """Split `text` at the first sentence boundary after every `min_words` words, and yield the groups.

    The last group may be shorter than `min_words`.
    """
    group = []
    word_count = 0
    for sentence in split_sentences(text):
        group.append(sentence)
        word_count += len(sentence.split())
        if word_count >= min_words:
            yield " ".join(group)
            group = []
            word_count = 0
    if group:
        yield " ".join(group)


def _find_boundaries(paragraph: str) -> Iterator[int]:
    """Yield the offset at which sentencex starts each sentence of `paragraph` after the first."""
    offset = 0
    while offset < len(paragraph):
        window = paragraph[offset : offset + _WINDOW_CHARACTERS]
        starts = [sentence["start_index"] for sentence in sentencex.get_sentence_boundaries("en", window)[1:]]
        yield from (offset + start for start in starts)
        # The window's last sentence may be cut off, so the next window starts with it unless it is very long.
        is_resumable = bool(starts) and starts[-1] > _WINDOW_CHARACTERS // 2
        offset += starts[-1] if is_resumable and len(window) == _WINDOW_CHARACTERS else _WINDOW_CHARACTERS
