"""Selects the words of a pair that a cloze test prompts a model to predict, independently of the coins.

A model that was trained on one twin differs most at words that are absent from the other twin, and that had a
low but not negligible probability.
"""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from os.path import commonprefix
from typing import NamedTuple

from watershed.common.tokenizer import KeyTokenizer
from watershed.contracts.v1.tables_pb2 import LedgerEntry, Pair, PairLogprobs, Response
from watershed.errors import WatershedError
from watershed.watermark.answers import find_next_word

MAX_GAPS_PER_TWIN = 8
# Gaps are ranked by the distance of their log-probability from this value.
_TARGET_LOGPROB = -3.2
# Added to that distance if the token occurs anywhere in the other twin.
_SHARED_TOKEN_PENALTY = 2.0
# A response that gives only the start of a word needs this many characters to count.
_MIN_PREFIX_LENGTH = 3
# Matches a word that follows whitespace, from a token's start offset.
_WORD_START_PATTERN = re.compile(r"\s*(?<=\s)(\w+)")
_WORD_PATTERN = re.compile(r"\w+")


class Gap(NamedTuple):
    """A prefix of a twin, and the case-folded word that follows it."""

    prompt: str
    word: str
    # The probability of the word's first token under the rewriting model.
    probability: float

    def is_filled_by(self, answer: str) -> bool:
        """Return whether the response `answer` continues the prompt with the word."""
        return _is_word_or_prefix(find_next_word(self.prompt, answer), self.word.strip("_"))

    def is_filled_by_token(self, token: str) -> bool:
        """Return whether `token`, a candidate for the first token of a response, starts the word."""
        return _is_word_or_prefix(find_next_word("", token), self.word.strip("_"))

    def is_filled_in_version_1(self, answer: str) -> bool:
        """Return whether `answer`, a response or a token, fills the gap by the rule of format version 1."""
        answer_words = _WORD_PATTERN.findall(answer.casefold())
        if len(answer_words) > 1:
            prompt_words = _WORD_PATTERN.findall(self.prompt.casefold())
            answer_words = _strip_repeated_prompt(answer_words, prompt_words)
        return bool(answer_words) and _is_word_or_prefix(answer_words[0], self.word)


def _is_word_or_prefix(candidate: str, word: str) -> bool:
    """Return whether `candidate` is `word`, or a prefix of it, which may be all that one token contains."""
    if candidate == word:
        return bool(word)
    return len(candidate) >= _MIN_PREFIX_LENGTH and word.startswith(candidate)


def is_answered(response: Response) -> bool:
    """Return whether `response` has top tokens, or non-whitespace text."""
    return bool(response.text.strip() or response.top_tokens)


def _strip_repeated_prompt(answer_words: list[str], prompt_words: list[str]) -> list[str]:
    """Return the `answer_words` that follow a repetition of `prompt_words`, or all words if none is found.

    A chat model may first repeat the prompt, or paraphrase it and end with its last two words.
    """
    for repeated_words in (prompt_words, prompt_words[-2:]):
        for end in range(len(repeated_words), len(answer_words) + 1):
            if answer_words[end - len(repeated_words) : end] == repeated_words:
                return answer_words[end:]
    return answer_words


def find_pair_gaps(
    pairs: Sequence[Pair | LedgerEntry],
    rewriter_logprobs: Sequence[PairLogprobs],
    tokenizer: KeyTokenizer,
    *,
    are_sites: bool = False,
) -> Iterator[tuple[list[Gap], list[Gap]]]:
    """Yield two equal-length lists of gaps for each of `pairs`, one per twin, sorted by rank.

    `rewriter_logprobs` has each pair's log-probabilities under the rewriting model, which uses `tokenizer`.
    With `are_sites`, each twin has one gap, at the site, and both gaps have the same prompt.
    """
    logprobs_by_pair = {(row.owner, row.id): row for row in rewriter_logprobs}
    for pair in pairs:
        logprobs = logprobs_by_pair.get((pair.owner, pair.id))
        if logprobs is None:
            raise WatershedError(
                f"`rewriter_logprobs` is missing the pair {pair.id!r} of owner {pair.owner!r}. Every pair "
                "requires log-probabilities under the rewriting model."
            )
        if are_sites:
            yield _find_site_gaps(pair, logprobs, tokenizer)
            continue
        first_ids, first_offsets = tokenizer.encode_with_offsets(pair.first)
        second_ids, second_offsets = tokenizer.encode_with_offsets(pair.second)
        first_gaps = _rank_gaps(pair.first, first_ids, first_offsets, logprobs.first, second_ids)
        second_gaps = _rank_gaps(pair.second, second_ids, second_offsets, logprobs.second, first_ids)
        gap_count = min(len(first_gaps), len(second_gaps), MAX_GAPS_PER_TWIN)
        yield first_gaps[:gap_count], second_gaps[:gap_count]


def _find_site_gaps(
    pair: Pair | LedgerEntry, logprobs: PairLogprobs, tokenizer: KeyTokenizer
) -> tuple[list[Gap], list[Gap]]:
    """Return the gap of each twin of the site `pair`, at the first word in which the twins differ.

    `logprobs` covers the twins' tokens under `tokenizer`, with or without their common prefix.
    """
    first_ids, _ = tokenizer.encode_with_offsets(pair.first)
    second_ids, _ = tokenizer.encode_with_offsets(pair.second)
    prefix_length = len(commonprefix([first_ids[:-1], second_ids[:-1]]))  # noqa: RUF071
    common_words = commonprefix([pair.first.split(" ")[:-1], pair.second.split(" ")[:-1]])  # noqa: RUF071
    prompt = " ".join(common_words)

    def make_gap(twin: str, token_count: int, twin_logprobs: Sequence[float]) -> Gap:
        branch_start = max(len(twin_logprobs) - (token_count - prefix_length), 0)
        word = _WORD_PATTERN.search(twin, len(prompt))
        return Gap(prompt, word[0].casefold() if word else "", math.exp(twin_logprobs[branch_start]))

    first_gap = make_gap(pair.first, len(first_ids), logprobs.first)
    second_gap = make_gap(pair.second, len(second_ids), logprobs.second)
    return [first_gap], [second_gap]


def select_gap_prompts(
    pair_gaps: Sequence[tuple[list[Gap], list[Gap]]], max_prompts: int, *, are_sites: bool = False
) -> list[tuple[int, str]]:
    """Return up to `max_prompts` distinct prompts from `pair_gaps`, as sorted (pair index, prompt) tuples.

    Gaps are selected by rank: the top-ranked gaps of all pairs come first, then the second-ranked gaps, and
    so on. With `are_sites`, both gaps of a pair share one prompt.
    """
    candidates = sorted(
        (rank, pair_index)
        for pair_index, (first_gaps, _) in enumerate(pair_gaps)
        for rank in range(len(first_gaps))
    )
    selected = candidates[: max_prompts if are_sites else max_prompts // 2]
    prompts = {
        (pair_index, twin_gaps[rank].prompt)
        for rank, pair_index in selected
        for twin_gaps in pair_gaps[pair_index]
    }
    return sorted(prompts)


def _rank_gaps(
    text: str,
    token_ids: list[int],
    token_offsets: list[int],
    logprobs: Sequence[float],
    twin_token_ids: list[int],
) -> list[Gap]:
    """Return a gap for each word of `text` that does not follow the same token in its twin, in rank order."""
    twin_tokens = set(twin_token_ids)
    twin_bigrams = set(pairwise(twin_token_ids))
    scored_gaps = []
    # `logprobs` is aligned at the end, because only a model with a start token scores the first token.
    for index, logprob in zip(range(len(token_ids) - 1, 1, -1), reversed(logprobs), strict=False):
        if (token_ids[index - 1], token_ids[index]) in twin_bigrams:
            continue
        word_match = _WORD_START_PATTERN.match(text, token_offsets[index])
        if word_match is None:
            continue
        distance = abs(logprob - _TARGET_LOGPROB)
        if token_ids[index] in twin_tokens:
            distance += _SHARED_TOKEN_PENALTY
        prompt = text[: token_offsets[index]].rstrip()
        scored_gaps.append((distance, Gap(prompt, word_match[1].casefold(), math.exp(logprob))))
    return [gap for _, gap in sorted(scored_gaps)]
