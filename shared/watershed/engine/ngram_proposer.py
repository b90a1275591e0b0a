"""Speculative decoding by prompt lookup: proposes draft tokens from n-gram matches in the prompt.

Each token is still sampled as it would be without speculation. A correct proposal only means that the logits
of the next position are already computed, so one forward pass can yield several tokens.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

_MAX_PROPOSED_TOKENS = 8
_MAX_MATCH_LENGTH = 48
_MAX_MATCH_CANDIDATES = 16


class NgramProposer:
    """Proposes the tokens of `prompt` that follow its longest match with the end of a draft."""

    def __init__(self, prompt: Sequence[int]) -> None:
        self._prompt = prompt

    def propose_tokens(self, tokens: Sequence[int], max_count: int, min_probability: float) -> list[int]:
        """Return at most `max_count` likely continuation tokens for `tokens`.

        The estimated probability that all returned tokens are accepted is at least `min_probability`.
        """
        if len(tokens) < 2:
            return []
        positions = self._positions_after_bigram.get((tokens[-2], tokens[-1]))
        if not positions:
            return []
        match_length, start = max(
            (self._measure_match(tokens, position), position)
            for position in positions[-_MAX_MATCH_CANDIDATES:]
        )
        continuation = self._prompt[start : start + min(max_count, _MAX_PROPOSED_TOKENS)]
        proposed_tokens = []
        probability = 1.0
        for copied_count, token in enumerate(continuation, match_length):
            # The more tokens a draft has copied, the more likely it is to copy the next one.
            probability = probability * copied_count / (copied_count + 1.5)
            if probability < min_probability:
                break
            proposed_tokens.append(token)
        return proposed_tokens

    @cached_property
    def _positions_after_bigram(self) -> dict[tuple[int, int], list[int]]:
        positions = defaultdict(list)
        for position, bigram in enumerate(pairwise(self._prompt[:-1]), 2):
            positions[bigram].append(position)
        return positions

    def _measure_match(self, tokens: Sequence[int], position: int) -> int:
        """Return the length, at least 2, of the common suffix of `tokens` and `prompt[:position]`."""
        max_length = min(len(tokens), position, _MAX_MATCH_LENGTH)
        for length in range(2, max_length):
            if tokens[-length - 1] != self._prompt[position - length - 1]:
                return length
        return max_length
