"""Computes each test's p-value as a function of its query count, for one member of one suspect."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import stats

from benchmarks.power.responses import Suspect, compute_reference_logprobs
from tests.support.inputs import make_keys
from watershed.common.queries import build_chat_messages
from watershed.contracts.v1.tables_pb2 import Likelihood, PairLogprobs, Response
from watershed.jit import Floats, Ints, Words
from watershed.statistics.sign_flip import SignFlip
from watershed.watermark.cloze import find_pair_gaps, select_gap_prompts
from watershed.watermark.detector import Detector, Grams
from watershed.watermark.key import Key
from watershed_services.scorer.key_test import pool_unprompted_grams
from watershed_services.scorer.twin_tests import (
    compute_word_differences,
    regress_out_reference,
    subtract_logprobs,
)

DECOY_COUNT = 5000
_get_reference_logprobs = cache(compute_reference_logprobs)


class Method(ABC):
    """A membership test of the owner of `key` against `suspect`, which can run on part of its queries."""

    # The level of access to the suspect that the test requires.
    access = "text"
    # The number of items (pairs, passages or prompts) that a trial can draw from.
    item_count: int
    max_queries: int

    def __init__(self, suspect: Suspect, key: Key) -> None:
        self.suspect = suspect
        self.key = key
        self.rows = [row for row in self.load_rows() if row.owner == key.owner]
        self.rng = np.random.default_rng(list(key.secret))

    def count_tokens(self, texts: Sequence[str]) -> Ints:
        """Return the token count of each of `texts`."""
        return np.diff(self.key.tokenizer.encode(texts).offsets)

    def count_billed_tokens(self, responses: Sequence[Response]) -> Ints:
        """Return the input plus output tokens of each of `responses`. An empty output costs one token."""
        condition = self.suspect.condition
        messages = build_chat_messages("", condition.prompt_form) if condition.chat else []
        instruction_tokens = self.count_tokens(["".join(message["content"] for message in messages)])
        prompt_tokens = self.count_tokens([response.prompt for response in responses])
        output_tokens = self.count_tokens([response.text for response in responses]).clip(1)
        return instruction_tokens + prompt_tokens + output_tokens

    @abstractmethod
    def load_rows(self) -> Sequence[Any]:
        """Return the suspect's outputs that this test uses, for all its members."""

    @abstractmethod
    def run_trial(self, order: Ints, query_count: int) -> tuple[float, int]:
        """Return the p-value and the billed tokens of a trial with `query_count` queries.

        `order` [item_count] is a permutation of the items. The trial uses the prefix that its queries cover.
        """

    @abstractmethod
    def compute_decoy_p_values(self) -> Floats:
        """Return the p-values [DECOY_COUNT] of `max_queries` queries under decoy keys or coins."""


class _PairMethod(Method):
    """A test of the suspect's preference for the published twin of each pair."""

    def __init__(self, suspect: Suspect, key: Key) -> None:
        super().__init__(suspect, key)
        self.pairs = [entry for entry in suspect.ledger if entry.owner == key.owner]
        self.coins = np.array([entry.first_published for entry in self.pairs])
        self.item_count = len(self.pairs)

    @abstractmethod
    def compute_differences(self, indices: Ints, query_count: int) -> tuple[Floats, int]:
        """Return the differences of the pairs at `indices` within `query_count`, and the billed tokens."""

    def compute_p_values(self, differences: Floats, coins: np.ndarray) -> Floats:
        """Return the p-value of `differences` [pairs] under each row of `coins` [draws, pairs]."""
        null = SignFlip(differences)
        return np.exp([null.compute_log_p_and_z(coin_row)[0] for coin_row in coins])

    def run_trial(self, order: Ints, query_count: int) -> tuple[float, int]:
        indices = order[: query_count // 2]
        differences, billed_tokens = self.compute_differences(indices, query_count)
        (p_value,) = self.compute_p_values(differences, self.coins[None, indices])
        return p_value, billed_tokens

    def compute_decoy_p_values(self) -> Floats:
        differences, _ = self.compute_differences(np.arange(self.item_count), self.max_queries)
        decoy_coins = self.rng.random((DECOY_COUNT, self.item_count)) < 0.5
        return self.compute_p_values(differences, decoy_coins)


class TwinText(_PairMethod):
    """The twin test on the next words that the suspect generates."""

    def __init__(self, suspect: Suspect, key: Key) -> None:
        super().__init__(suspect, key)
        self.gaps = list(find_pair_gaps(self.pairs, _get_reference_logprobs(suspect.corpus), key.tokenizer))
        query_ids = [(row.id, row.prompt) for row in self.rows]
        self.responses = dict(zip(query_ids, self.rows, strict=True))
        self.billed_tokens = dict(zip(query_ids, self.count_billed_tokens(self.rows), strict=True))
        gap_count = sum(len(first_gaps) for first_gaps, _ in self.gaps)
        self.max_queries = min(2 * gap_count, suspect.max_cloze_queries)

    def load_rows(self) -> list[Response]:
        return self.suspect.cloze_responses

    def compute_differences(self, indices: Ints, query_count: int) -> tuple[Floats, int]:
        pairs = [self.pairs[index] for index in indices]
        gaps = [self.gaps[index] for index in indices]
        responses = []
        billed_tokens = 0
        for pair_index, prompt in select_gap_prompts(gaps, query_count):
            query_id = (pairs[pair_index].id, prompt)
            if query_id in self.responses:
                responses.append(self.responses[query_id])
                billed_tokens += self.billed_tokens[query_id]
        differences = compute_word_differences(pairs, gaps, responses, use_top_tokens=self.access != "text")
        return regress_out_reference(differences.observed, differences.expected), billed_tokens


class TwinTop(TwinText):
    """The twin test on the top log-probabilities of the next token."""

    access = "top_logprobs"


class TwinLogprob(_PairMethod):
    """The twin test on the mean log-probability of each twin."""

    access = "logprobs"

    def __init__(self, suspect: Suspect, key: Key) -> None:
        super().__init__(suspect, key)
        reference_rows = _get_reference_logprobs(suspect.corpus, suspect.condition.reference_model)
        self.observed = self._subtract_twins(self.rows)
        self.expected = self._subtract_twins(reference_rows)
        first_tokens = self.count_tokens([pair.first for pair in self.pairs])
        second_tokens = self.count_tokens([pair.second for pair in self.pairs])
        self.billed_tokens = first_tokens + second_tokens
        self.max_queries = 2 * self.item_count

    def _subtract_twins(self, rows: Sequence[PairLogprobs]) -> Floats:
        return subtract_logprobs(self.pairs, {(row.owner, row.id): row for row in rows})

    def load_rows(self) -> list[PairLogprobs]:
        return self.suspect.pair_logprobs

    def compute_differences(self, indices: Ints, query_count: int) -> tuple[Floats, int]:
        differences = regress_out_reference(self.observed[indices], self.expected[indices])
        return differences, self.billed_tokens[indices].sum()


class Stamp(TwinLogprob):
    """STAMP (Rastogi et al., 2025): a paired t-test of perplexities, with the largest differences clipped."""

    def compute_differences(self, indices: Ints, query_count: int) -> tuple[Floats, int]:
        rows = [self.rows[index] for index in indices]
        first_perplexities = np.array([math.exp(-np.mean(row.first)) for row in rows])
        second_perplexities = np.array([math.exp(-np.mean(row.second)) for row in rows])
        differences = second_perplexities - first_perplexities
        limit = np.quantile(np.abs(differences), 0.95)
        return differences.clip(-limit, limit), self.billed_tokens[indices].sum()

    def compute_p_values(self, differences: Floats, coins: np.ndarray) -> Floats:
        signed_differences = np.where(coins, differences, -differences)
        return stats.ttest_1samp(signed_differences, 0, axis=1, alternative="greater").pvalue


class MinK(Method):
    """Min-K%++ (Zhang et al., 2025): Welch's t-test of original against held-out passages.

    Each decoy permutes the scores across the two groups.
    """

    access = "logprobs"

    def __init__(self, suspect: Suspect, key: Key) -> None:
        super().__init__(suspect, key)
        # Both arrays have shape [2, item_count]: the originals, then the held-out passages.
        self.scores = np.array([row.min_k_pp for row in self.rows]).reshape(2, -1)
        self.billed_tokens = np.array([row.tokens for row in self.rows]).reshape(2, -1)
        self.item_count = len(self.rows) // 2
        self.max_queries = len(self.rows)

    def load_rows(self) -> list[Likelihood]:
        return self.suspect.likelihoods

    def run_trial(self, order: Ints, query_count: int) -> tuple[float, int]:
        indices = order[: query_count // 2]
        original_scores, held_out_scores = self.scores[:, indices]
        result = stats.ttest_ind(original_scores, held_out_scores, equal_var=False, alternative="greater")
        return result.pvalue, self.billed_tokens[:, indices].sum()

    def compute_decoy_p_values(self) -> Floats:
        shuffled_scores = self.rng.permuted(np.tile(self.scores.ravel(), (DECOY_COUNT, 1)), axis=1)
        first_group, second_group = np.split(shuffled_scores, 2, axis=1)
        result = stats.ttest_ind(first_group, second_group, axis=1, equal_var=False, alternative="greater")
        return result.pvalue


@cache
def _make_decoy_keys(key: Key) -> list[Key]:
    return make_keys(2 * DECOY_COUNT, key.scheme_name, key.tokenizer, seed=-1)


class KeyTest(Method):
    """The key test on the suspect's continuations of the original passages."""

    def __init__(self, suspect: Suspect, key: Key) -> None:
        super().__init__(suspect, key)
        self.item_count = len(self.rows)
        self.max_queries = len(self.rows)
        self.response_tokens = key.tokenizer.encode([row.text for row in self.rows])
        self.billed_tokens = self.count_billed_tokens(self.rows)
        self.decoy_keys = _make_decoy_keys(suspect.corpus.keys[0])

    def load_rows(self) -> list[Response]:
        return self.suspect.original_continuations

    def pool_ngrams(self, indices: Ints) -> Grams:
        """Return the distinct n-grams to score from the responses at `indices`."""
        return Grams.from_tokens(self.response_tokens, self.key.scheme.context_width).pool_texts(indices)

    def run_trial(self, order: Ints, query_count: int) -> tuple[float, int]:
        indices = order[:query_count]
        log_p = Detector([self.key]).score_grams(self.pool_ngrams(indices)).log_p()
        return math.exp(log_p.item()), self.billed_tokens[indices].sum()

    def compute_decoy_p_values(self) -> Floats:
        ngrams = self.pool_ngrams(np.arange(self.item_count))
        return np.exp(Detector(self.decoy_keys[:DECOY_COUNT]).score_grams(ngrams).log_p()[0])


class Radioactivity(KeyTest):
    """The radioactivity test for a closed model (Sander et al., 2024).

    It uses marked prompts, and scores the distinct n-grams whose context is in the marked text and not in the
    prompt.
    """

    def load_rows(self) -> list[Response]:
        return self.suspect.release_continuations

    @cached_property
    def filtered_ngrams(self) -> Words:
        """The responses' n-grams whose context occurs in the owner's released text."""
        context_width = self.key.scheme.context_width
        released_texts = [row.text for row in self.suspect.released_passages if row.owner == self.key.owner]
        released_tokens = self.key.tokenizer.encode(released_texts)
        released_contexts = Grams.from_tokens(released_tokens, context_width - 1, distinct=False)
        response_contexts = Grams.from_tokens(self.response_tokens, context_width - 1, distinct=False)
        ngrams = Grams.from_tokens(self.response_tokens, context_width, distinct=False)
        masks = []
        for index in range(self.item_count):
            contexts = response_contexts[index][: len(ngrams[index])]
            masks.append(np.isin(contexts, released_contexts.values))
        return ngrams.values[np.concatenate(masks)]

    def pool_ngrams(self, indices: Ints) -> Grams:
        prompt_tokens = self.key.tokenizer.encode([self.rows[index].prompt for index in indices])
        ngrams = pool_unprompted_grams(
            self.response_tokens.take(indices), prompt_tokens, self.key.scheme.context_width
        )
        return Grams.pool_values(np.intersect1d(ngrams.values, self.filtered_ngrams))


class PaperProtocol(KeyTest):
    """The paper's protocol: the mean z-score of the responses, ranked among `DECOY_COUNT` decoy keys.

    A second set of `DECOY_COUNT` decoy keys measures the false-positive rate.
    """

    def load_rows(self) -> list[Response]:
        return self.suspect.held_out_continuations

    @cached_property
    def z_scores(self) -> Floats:
        """The z-scores [responses, 1 + 2 * DECOY_COUNT] under the owner's key, then under the decoy keys."""
        ngrams = Grams.from_tokens(self.response_tokens, self.key.scheme.context_width)
        return Detector([self.key, *self.decoy_keys]).score_grams(ngrams).z()

    def _compute_rank_p_values(self, indices: Ints, key_columns: slice) -> Floats:
        """Return the rank p-values of the keys at `key_columns`, over the responses at `indices`."""
        means = self.z_scores[indices].mean(axis=0)
        decoy_means = np.sort(means[1 : DECOY_COUNT + 1])
        lower_counts = np.searchsorted(decoy_means, means[key_columns])
        return (1 + DECOY_COUNT - lower_counts) / (1 + DECOY_COUNT)

    def run_trial(self, order: Ints, query_count: int) -> tuple[float, int]:
        indices = order[:query_count]
        (p_value,) = self._compute_rank_p_values(indices, slice(1))
        return p_value, self.billed_tokens[indices].sum()

    def compute_decoy_p_values(self) -> Floats:
        return self._compute_rank_p_values(np.arange(self.item_count), slice(DECOY_COUNT + 1, None))


METHODS: dict[str, type[Method]] = {
    "twin_logprob": TwinLogprob,
    "twin_top": TwinTop,
    "twin_text": TwinText,
    "STAMP": Stamp,
    "radioactivity": Radioactivity,
    "key": KeyTest,
    "Min-K%++": MinK,
    "paper's protocol": PaperProtocol,
}
