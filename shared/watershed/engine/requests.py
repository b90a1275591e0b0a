"""Decoding requests: a prompt, and the strategy that chooses its continuations."""

from abc import ABC, abstractmethod
from collections.abc import Sequence, Set
from dataclasses import dataclass

import numpy as np

from watershed.engine.ngram_proposer import NgramProposer
from watershed.jit import Floats, Ints
from watershed.watermark.embedding import Draft, sample_candidates
from watershed.watermark.key import Key

# A (parent, child) pair for each draft that is still running after a step.
Successors = list[tuple[Draft, Draft]]


@dataclass(eq=False)
class DecodeRequest(ABC):
    """A request to continue `prompt` by at most `max_new_tokens` tokens, marked with the optional `key`."""

    prompt: list[int]
    max_new_tokens: int
    key: Key | None

    @property
    @abstractmethod
    def max_running_drafts(self) -> int:
        """The maximum number of drafts that the request will run concurrently from now on."""

    @abstractmethod
    def reset_drafts(self) -> None:
        """Discard all drafts, so that decoding restarts from the prompt."""

    @abstractmethod
    def get_initial_drafts(self) -> list[Draft]:
        """Return the drafts that start from the prompt. The prompt is computed once for all of them."""

    def propose_tokens(self, draft: Draft, min_probability: float) -> list[int]:
        """Return speculative next tokens for `draft` that are accepted with at least `min_probability`.

        A draft that has speculative tokens may be advanced without the request's other drafts.
        """
        return []

    @abstractmethod
    def advance_drafts(
        self, drafts: Sequence[Draft], candidates: Ints, weights: Floats, stop_tokens: Set[int]
    ) -> Successors:
        """Extend the running `drafts` by one token, and return those that continue, each with its parent.

        `candidates` and `weights` [drafts, n] hold token ids and their sampling weights. A token in
        `stop_tokens` ends its draft.
        """

    @abstractmethod
    def get_finished_drafts(self) -> list[Draft]:
        """Return the finished drafts, without their stop tokens."""


class SamplingRequest(DecodeRequest):
    """A request that samples one draft for each of `seeds`.

    `previous_drafts` holds the drafts that earlier requests sampled for the same prompt.
    """

    def __init__(
        self,
        prompt: list[int],
        max_new_tokens: int,
        seeds: Sequence[int],
        key: Key | None = None,
        previous_drafts: Sequence[Draft] = (),
    ) -> None:
        super().__init__(prompt, max_new_tokens, key)
        self._seeds = seeds
        self._previous_drafts = list(previous_drafts)
        self._proposer = NgramProposer(prompt)
        self.reset_drafts()

    @property
    def max_running_drafts(self) -> int:
        return len(self._running_rngs)

    def reset_drafts(self) -> None:
        self._drafts: list[Draft] = []
        # The random generator of each draft that is still running.
        self._running_rngs: dict[Draft, np.random.Generator] = {}
        for seed in self._seeds:
            draft = Draft(self.key, duplicates=[*self._previous_drafts, *self._drafts])
            self._drafts.append(draft)
            self._running_rngs[draft] = np.random.default_rng(seed)

    def get_initial_drafts(self) -> list[Draft]:
        return self._drafts

    def propose_tokens(self, draft: Draft, min_probability: float) -> list[int]:
        max_count = self.max_new_tokens - len(draft.tokens) - 1
        return self._proposer.propose_tokens(draft.tokens, max_count, min_probability)

    def advance_drafts(
        self, drafts: Sequence[Draft], candidates: Ints, weights: Floats, stop_tokens: Set[int]
    ) -> Successors:
        random_values = np.array([self._running_rngs[draft].random() for draft in drafts])
        tokens = sample_candidates(candidates, weights, random_values)
        for draft, token in zip(drafts, tokens, strict=True):
            draft.ended = token in stop_tokens
            if not draft.ended:
                draft.tokens.append(token)
            if draft.ended or len(draft.tokens) >= self.max_new_tokens:
                del self._running_rngs[draft]
        return [(draft, draft) for draft in drafts if draft in self._running_rngs]

    def get_finished_drafts(self) -> list[Draft]:
        return self._drafts


def compute_rewrite_token_limit(original_token_count: int) -> int:
    """Return the `max_new_tokens` for a rewrite of a text that has `original_token_count` tokens."""
    return int(1.5 * original_token_count) + 16
