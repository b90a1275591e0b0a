"""Finds the next word in a model's response, after any reasoning, preamble and echo of the prompt.

The result depends only on the prompt and the response, so an error here costs power and cannot bias a test.
Verdicts are recomputed with these rules, so they never change within a format version.
"""

import re
from collections.abc import Sequence

_REASONING_TAG_PATTERN = re.compile(r"<(/?)(?:think|thinking|thought|reasoning)>|\[(/?)THINK\]")
# Underscores around a word are Markdown emphasis.
_WORD_PATTERN = re.compile(r"[^\W_]+(?:_+[^\W_]+)*")
_CODE_FENCE_PATTERN = re.compile(r"[\s*_]*+```\w*+\n")
_INTERJECTION = "Sure thing|Sure|Certainly|Of course|Absolutely|Okay|OK|Alright"
_INTERJECTION_PATTERN = re.compile(rf"\s*+(?:{_INTERJECTION})[!.,](?=\s|$)")
_MID_SENTENCE_PATTERN = re.compile(r"[\w,]")
# A preamble starts with one of these words, refers to the task, and ends at a colon or a newline.
_PREAMBLE_PATTERN = re.compile(
    rf"[\s*_#>]*+(?=(?:{_INTERJECTION}|Here|Below|The|This|That|It|I|My"
    r"|Based|Continu\w+|Complet\w+|Next|Answer|Response|Text)\b)([^:\n]{1,300}+)[:\n]"
)
_TEXT_NOUN = r"(?:text|passage|sentence|phrase|quote|quotation|excerpt|line|sequence)"
_TASK_PHRASE_PATTERN = re.compile(
    rf"\b{_TEXT_NOUN}(?: \w+)? (?:continues|goes on)\b"
    rf"|\b(?:continu\w+|complet\w+|rest|remainder|full)(?: of)?(?: the| your| this| that)? {_TEXT_NOUN}\b"
    r"|\bhere(?: is|\Ws| are) (?:the|a|my|your|how)\b.*"
    rf"\b(?:{_TEXT_NOUN}|continu\w+|completion|rest|words?)\b"
    r"|\b(?:here (?:it is|you go)|it continues|(?:next|missing) words?(?: is| are)?)[\W_]*$"
    r"|^(?:the |my )?(?:continuation|continued|continuing|completion|answer|response|text)(?: is)?[\W_]*$",
    re.IGNORECASE,
)
# A preamble that needs no colon.
_INLINE_PREAMBLE_PATTERN = re.compile(
    r"[\s*_]*+The (?:(?:next|missing) word (?:is|would be)"
    rf"|{_TEXT_NOUN} continues(?: with| as follows)?(?=\s*+[\"'\u201c\u2018*\u2026.]))(?!\w)"
)
_MAX_PREAMBLES = 3
# A match of this many words with the prompt is an echo wherever it is.
_MIN_UNAMBIGUOUS_ECHO_WORDS = 4


def strip_reasoning(text: str) -> str:
    """Return `text` without reasoning blocks such as `<think>...</think>`, or whitespace after them.

    A block without a closing tag extends to the end, and one without an opening tag starts at the beginning.
    """
    segments: list[str] = []
    # The start offset of the current segment, or None inside a block.
    start: int | None = 0
    for tag in _REASONING_TAG_PATTERN.finditer(text):
        is_closing = bool(tag[1] or tag[2])
        if start is not None and is_closing:
            segments.clear()
        elif start is not None:
            segments.append(text[start : tag.start()])
        start = tag.end() if is_closing else None
    if start == 0:
        return text
    if start is not None:
        segments.append(text[start:])
    return "".join(segments).lstrip()


def find_next_word(prompt: str, text: str) -> str:
    """Return the case-folded word with which the response `text` continues `prompt`, or "" if it has none.

    The time is linear in the lengths of `prompt` and `text`.
    """
    text = strip_reasoning(text)
    prompt_words = _split_words(prompt)
    words = _split_words(text)
    if prompt_words and words[: len(prompt_words)] == prompt_words:
        answer_index = len(prompt_words)
    else:
        answer = _strip_preambles(prompt, text)
        words = _split_words(answer)
        # A completion or a prefilled turn continues with a space, and a chat message seldom starts with one.
        is_direct = answer == text and text.startswith(" ")
        answer_index = _find_echo_end(prompt_words, words, is_direct)
    return words[answer_index] if answer_index < len(words) else ""


def _split_words(text: str) -> list[str]:
    return [word.casefold() for word in _WORD_PATTERN.findall(text)]


def _strip_preambles(prompt: str, text: str) -> str:
    """Return the response `text` to `prompt` without the remarks that introduce its answer."""
    # After the end of a sentence, "Of course," can be the true continuation.
    is_mid_sentence = _MID_SENTENCE_PATTERN.match(prompt.rstrip()[-1:])
    for _ in range(_MAX_PREAMBLES):
        preamble = _PREAMBLE_PATTERN.match(text)
        if not (preamble and _TASK_PHRASE_PATTERN.search(preamble[1])):
            preamble = None
        interjection = _INTERJECTION_PATTERN.match(text) if is_mid_sentence else None
        match = _INLINE_PREAMBLE_PATTERN.match(text) or preamble or interjection
        match = match or _CODE_FENCE_PATTERN.match(text)
        if match is None:
            break
        text = text[match.end() :]
    return text


def _find_echo_end(prompt_words: Sequence[str], words: Sequence[str], is_direct: bool) -> int:
    """Return the index in `words` after an echo of the end of `prompt_words`, or 0 if there is no echo.

    An echo that never reaches the end of the prompt gives `len(words)`. With `is_direct`, only an
    unambiguous echo at the start of `words` counts.
    """
    match_lengths = _compute_suffix_match_lengths(prompt_words, words)
    vocabulary = set(prompt_words)
    unambiguous_length = min(_MIN_UNAMBIGUOUS_ECHO_WORDS, max(len(prompt_words), 2))
    echo_end = 0
    echo_length = 0
    shared_count = 0
    for end, (word, length) in enumerate(zip(words, match_lengths, strict=True), start=1):
        shared_count += word in vocabulary
        if is_direct:
            is_echo = length == end and length >= 2
        else:
            is_paraphrase = length >= 2 and 2 * (shared_count - length) >= end - length
            is_echo = length == end or length >= unambiguous_length or is_paraphrase
        if is_echo and length > echo_length:
            echo_end = end
            echo_length = length
    opening = words[:_MIN_UNAMBIGUOUS_ECHO_WORDS]
    if not (echo_end or is_direct) and opening == prompt_words[:_MIN_UNAMBIGUOUS_ECHO_WORDS]:
        return len(words)
    return echo_end


def _compute_suffix_match_lengths(prompt_words: Sequence[str], words: Sequence[str]) -> list[int]:
    """Return, for each index of `words`, the length of the longest suffix of `prompt_words` that ends there.

    This is the Z-algorithm on the reversed sequences.
    """
    sequence = [*reversed(prompt_words), None, *reversed(words)]
    lengths = [0] * len(sequence)
    left = 0
    right = 0
    for index in range(1, len(sequence)):
        length = min(right - index, lengths[index - left]) if index < right else 0
        while index + length < len(sequence) and sequence[length] == sequence[index + length]:
            length += 1
        lengths[index] = length
        if index + length > right:
            left = index
            right = index + length
    return lengths[: len(prompt_words) : -1]
