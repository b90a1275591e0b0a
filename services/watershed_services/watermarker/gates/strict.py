"""Additional checks on prose that `watershed mark` publishes. The word lists cover English only."""

import re
import unicodedata
from collections import Counter

import py3langid

from watershed.common.tokenizer import KeyTokenizer
from watershed.corpus.sentences import NOT_PROSE

# Matches phrases in which the model comments on the rewriting task.
_TASK_COMMENTARY = re.compile(
    r"(?i)\b(?:re-?writ|rewrote|paraphras|rephras|reword|summar[iy]|revised|sorry|apologi|"
    r"here(?: is|['\u2019]s)\b|an ai\b|language model|assistant|"
    r"(?:the|this|your) (?:original |input |given )?(?:text|passage|article|sentence|author))"
)
_NUMBER = (
    r"(?:(?<![\w-])-)?[$\u00a3\u20ac\u00a5]?\d+(?:[.,:/]\d+)*(?:%|[a-z]{1,2}\b)?|\bper ?cent\b|"
    r"\b(?:zero|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|"
    r"(?:thir|four|fif|six|seven|eigh|nine)teen|"
    r"(?:twen|thir|for|fif|six|seven|eigh|nine)ty|"
    r"(?:hundred|thousand|[mb]illion|trillion|dozen)s?|half|twice|"
    r"first|second|third|fourth|fifth|sixth|seventh|eighth|ninth|tenth|one)\b"
)
# A qualifier is part of an amount, because "almost 50" differs from "over 50".
_QUALIFIER = (
    r"\b(?:almost|nearly|over|under|above|below|about|around|approximately|roughly|up to|"
    r"(?:more|less|fewer) than|at (?:least|most))\s+(?:the\s+)?"
)
_AMOUNT = re.compile(f"(?:{_QUALIFIER})?(?:{_NUMBER})")
_NEGATION = re.compile(
    r"(?i)\b(?:no|not|never|none|nor|neither|nobody|nothing|cannot|without)\b|n['\u2019]t\b"
)
_ANTONYMS = [
    ("before|ahead of|prior to|earlier", "after|following|later"),
    ("upper|higher|highest", "lower|lowest"),
    (
        "rises?|rose|risen|rising|increas(?:e[sd]?|ing)",
        "falls?|fell|fallen|falling|(?:decreas|declin)(?:e[sd]?|ing)",
    ),
    ("wins?|won", "loses?|lost"),
]
_ANTONYM_PATTERNS = [[re.compile(rf"(?i)\b(?:{words})\b") for words in pair] for pair in _ANTONYMS]
# Matches a first word that is not the number of a list item.
_PROSE_START = re.compile(r"(?!\d+[.)]\s)\w")
_WORD = re.compile(r"(?P<sentence_start>^|[.!?]\s+)?\b(?P<word>[^\W\d_]+)")
_TERMINAL_PUNCTUATION = (".", "!", "?")
_REPETITION_NGRAM_SIZE = 4
# The minimum of a rewrite's length divided by its original's. A shorter rewrite has usually lost a clause.
_MIN_LENGTH_RATIO = 0.85


def find_strict_fault(original: str, rewrite: str, tokenizer: KeyTokenizer) -> str | None:
    """Return the reason to reject `rewrite` of `original`, or None if it passes every strict check.

    The vocabulary of `tokenizer` distinguishes a name from a common word at the start of a sentence.
    """
    if _adds_matches(_TASK_COMMENTARY, original, rewrite):
        return "talks about the task"
    if _adds_markup(original, rewrite):
        return "adds markup"
    if original.endswith(_TERMINAL_PUNCTUATION) and not rewrite.endswith(_TERMINAL_PUNCTUATION):
        return "cut short"
    if _count_repeated_ngrams(rewrite) > _count_repeated_ngrams(original):
        return "loops"
    # The amounts are compared in order, to detect two numbers that were swapped.
    if _AMOUNT.findall(rewrite.casefold()) != _AMOUNT.findall(original.casefold()):
        return "numbers changed"
    if _changes_names(original, rewrite, tokenizer):
        return "names changed"
    if _count_match_change(_NEGATION, original, rewrite) != 0:
        return "negation changed"
    if _swaps_antonyms(original, rewrite):
        return "meaning reversed"
    if len(rewrite) < _MIN_LENGTH_RATIO * len(original):
        return "length changed"
    adds_script = bool(_find_scripts(rewrite) - _find_scripts(original))
    if adds_script or _detect_language(rewrite) != _detect_language(original):
        return "language changed"
    return None


def _adds_matches(pattern: re.Pattern[str], original: str, rewrite: str) -> bool:
    """Return whether any match of `pattern` is more frequent in `rewrite` than in `original`."""
    original_counts = Counter(pattern.findall(original.casefold()))
    rewrite_counts = Counter(pattern.findall(rewrite.casefold()))
    return bool(rewrite_counts - original_counts)


def _count_match_change(pattern: re.Pattern[str], original: str, rewrite: str) -> int:
    return len(pattern.findall(rewrite)) - len(pattern.findall(original))


def _adds_markup(original: str, rewrite: str) -> bool:
    return (
        _adds_matches(NOT_PROSE, original, rewrite)
        or rewrite.count("\n") > original.count("\n")
        or not _PROSE_START.match(rewrite)
        or _count_unclosed_parentheses(rewrite) != _count_unclosed_parentheses(original)
    )


def _count_unclosed_parentheses(text: str) -> int:
    return text.count("(") - text.count(")")


def _count_repeated_ngrams(text: str) -> int:
    words = re.findall(r"\w+", text.casefold())
    ngrams = list(zip(*(words[offset:] for offset in range(_REPETITION_NGRAM_SIZE)), strict=False))
    return len(ngrams) - len(set(ngrams))


def _swaps_antonyms(original: str, rewrite: str) -> bool:
    """Return whether, from `original` to `rewrite`, a word gains occurrences and its antonym loses some."""
    for pattern, antonym_pattern in _ANTONYM_PATTERNS:
        count_change = _count_match_change(pattern, original, rewrite)
        antonym_count_change = _count_match_change(antonym_pattern, original, rewrite)
        if count_change * antonym_count_change < 0:
            return True
    return False


def _changes_names(original: str, rewrite: str, tokenizer: KeyTokenizer) -> bool:
    if _find_names(original, tokenizer) - _find_words(rewrite):
        return True
    return bool(_find_names(rewrite, tokenizer) - _find_words(original))


def _find_words(text: str) -> set[str]:
    return {match["word"] for match in _WORD.finditer(text)}


def _find_names(text: str, tokenizer: KeyTokenizer) -> set[str]:
    """Return the words in `text` that have an uppercase letter, except common words that start a sentence."""
    names = set()
    for match in _WORD.finditer(text):
        word = match["word"]
        if word == word.lower():
            continue
        if match["sentence_start"] is None or not _is_common_word(word, tokenizer):
            names.add(word)
    return names


def _is_common_word(word: str, tokenizer: KeyTokenizer) -> bool:
    """Return whether `word` is in title case, and its lowercase form is a single token."""
    return word.istitle() and len(tokenizer.encode([f" {word.lower()}"]).ids) == 1


def _find_scripts(text: str) -> set[str]:
    """Return the scripts of the letters in `text`, such as "LATIN" or "CJK"."""
    return {unicodedata.name(letter, "").partition(" ")[0] for letter in set(text) if letter.isalpha()}


def _detect_language(text: str) -> str:
    language, _ = py3langid.classify(text)
    return str(language)
