"""Finds quoted text. Where quotation marks are unbalanced, all text that may be quoted counts as quoted."""

import re
from collections.abc import Callable, Iterator, Sequence

_DOUBLE_MARK = re.compile(
    r"""["\u201c-\u201f\u00ab\u00bb\u2039\u203a\u300c-\u300f\uff02]|``|''"""
    # Windows-1252 decoded as Latin-1, UTF-8 decoded as either, and references that were escaped twice.
    r"|[\x93\x94](?<!\xe2\x80.)|\xe2[\x80\u20ac][\x9c\x9d\u0153]|&(?:quot|[lr]dquo|#34|#822[01]);"
)
_SINGLE_MARK = re.compile(r"['\u2018-\u201b]")
_ALWAYS_OPENING_MARKS = {"\u201e", "\u00ab", "\u2039", "\u300c", "\u300e", "``"}
_PUNCTUATION_BEFORE_QUOTATION = "([:\u2014\u2013"
_PUNCTUATION_BEFORE_CLOSING_MARK = ".,!?\u2026"
# Matches what follows the apostrophe in "the '90s" or "rock 'n' roll".
_ELISION = re.compile(r"\d\ds\b|n['\u2019]|(?:em|til|tis|twas)\b")

# The index of a paragraph, and a start and an end offset in it.
ParagraphSpan = tuple[int, int, int]
# Takes a mark and whether a quotation is open. Returns whether the text before and after it is quoted, or
# None if it is an apostrophe.
_MarkClassifier = Callable[[re.Match[str], bool], tuple[bool, bool] | None]


def find_quotations(paragraphs: Sequence[str]) -> Iterator[ParagraphSpan]:
    """Yield the quoted spans of the consecutive `paragraphs`, including the marks. Spans may overlap."""
    yield from _scan_marks(paragraphs, _DOUBLE_MARK, _classify_double_mark)
    yield from _scan_marks(paragraphs, _SINGLE_MARK, _classify_single_mark)


def _scan_marks(
    paragraphs: Sequence[str], pattern: re.Pattern[str], classify_mark: _MarkClassifier
) -> Iterator[ParagraphSpan]:
    # The paragraph that ended inside a quotation, if no mark has followed it.
    unclosed_index: int | None = None
    for index, text in enumerate(paragraphs):
        previous_end = 0
        is_open = False
        for mark in pattern.finditer(text):
            classification = classify_mark(mark, is_open)
            if classification is None:
                continue
            follows_quoted_text, precedes_quoted_text = classification
            # A quotation of several paragraphs reopens at the start of a paragraph.
            if unclosed_index is not None and (follows_quoted_text or mark.start() == 0):
                for inner_index in range(unclosed_index + 1, index):
                    yield inner_index, 0, len(paragraphs[inner_index])
            unclosed_index = None
            yield index, previous_end if is_open or follows_quoted_text else mark.start(), mark.end()
            previous_end = mark.end()
            is_open = precedes_quoted_text
        if is_open:
            yield index, previous_end, len(text)
            unclosed_index = index


def _get_adjacent_characters(mark: re.Match[str]) -> tuple[str, str]:
    """Return the characters before and after `mark`. A paragraph boundary is returned as a space."""
    text = mark.string
    return text[mark.start() - 1] if mark.start() else " ", text[mark.end() : mark.end() + 1] or " "


def _classify_double_mark(mark: re.Match[str], is_open: bool) -> tuple[bool, bool]:
    previous_character, next_character = _get_adjacent_characters(mark)
    if mark[0] in _ALWAYS_OPENING_MARKS:
        return False, True
    follows_separator = previous_character == " " or previous_character in _PUNCTUATION_BEFORE_QUOTATION
    if follows_separator and next_character.isalnum():
        return False, True
    if mark[0] == "\u201d":
        return True, next_character.isalnum()
    if previous_character == " " and next_character == " " and not is_open:
        return mark[0] != "\u201c", True
    if follows_separator and next_character != " ":
        return False, True
    # A mark directly before a word may open a quotation, whatever precedes it.
    return True, next_character.isalnum() or (mark[0] == "\u201c" and not is_open)


def _classify_single_mark(mark: re.Match[str], is_open: bool) -> tuple[bool, bool] | None:
    previous_character, next_character = _get_adjacent_characters(mark)
    if previous_character.isalnum():
        # A mark after "s" or "in" may be a possessive or an elision, so it does not close a quotation.
        is_ambiguous = mark.string.endswith(("s", "in"), 0, mark.start()) and next_character == " "
        is_ambiguous = is_ambiguous and mark.end() < len(mark.string)
        return (True, False) if is_open and not is_ambiguous and not next_character.isalnum() else None
    if previous_character in _PUNCTUATION_BEFORE_CLOSING_MARK and not next_character.isalnum():
        return True, False
    follows_separator = previous_character in f' "\u201c-{_PUNCTUATION_BEFORE_QUOTATION}'
    if mark[0] == "\u2018" or (follows_separator and next_character != " "):
        is_elision = mark[0] == "\u2019" or _ELISION.match(mark.string, mark.end())
        return None if is_elision else (False, True)
    if previous_character == "," and mark[0] == "'":
        return False, True
    return (True, False) if is_open and not next_character.isalnum() else None
