"""Marks, gates, publishes and audits under each key, with and without injected faults.

Unlike decoy keys on fixed text, this end-to-end calibration detects leakage through the gate, the prompts or
the coin.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from unittest import mock

import numpy as np

from benchmarks.calibration.cells import (
    ALPHAS,
    FAMILYWISE_LEVEL,
    Cell,
    compute_familywise_p,
    count_rejections,
)
from tests.support import toy
from tests.support.inputs import make_keys
from watershed.contracts.v1.stages_pb2 import ScoreParams, WatermarkParams
from watershed.contracts.v1.tables_pb2 import LedgerEntry, Passage
from watershed.jit import Words
from watershed.statistics.verdict import judge_tests
from watershed.watermark.detector import Grams
from watershed.watermark.key import Key
from watershed_services.owner_partitioner.prompts import make_prompts, make_twin_prompts
from watershed_services.scorer import audit as scorer
from watershed_services.watermarker.publication import Publication, publish_rewrites
from watershed_services.watermarker.selection import select_rewrites

_PASSAGE_COUNT = 150
_WATERMARK_PARAMS = WatermarkParams(gate={"min_similarity": 0.45, "max_attempts": 2}, twins=True)
# Stricter than the final test, because it is checked after every key.
_STOPPING_LEVEL = FAMILYWISE_LEVEL / 10
_TESTS = ("key", "twin_text", "twin_logprob")


@lru_cache(maxsize=1)
def _mark_corpus(key: Key) -> tuple[list[Passage], Publication]:
    """Return the originals and the publication of `key`. Consecutive audits under one key share them."""
    originals = toy.make_corpus(key.owner, _PASSAGE_COUNT)
    selections = select_rewrites(
        originals, {key.owner: key}, toy.Rewriter(), toy.embed_texts, _WATERMARK_PARAMS
    )
    return originals, publish_rewrites(originals, selections, "nonce")


class Audit:
    """Runs the production pipeline on a toy corpus under one key. Each subclass injects one fault.

    The names of the subclasses are keys in the calibration results.
    """

    def __init__(self, key: Key) -> None:
        self.key = key
        self.originals, self.published = _mark_corpus(key)

    def select_prompt_passages(self) -> Sequence[Passage]:
        """Return the passages whose prefixes are the key test's prompts."""
        return self.originals

    def list_ledger_entries(self) -> list[LedgerEntry]:
        """Return an entry for each copy of a passage, as if the copies were in different shards."""
        entries = {entry.id: entry for entry in self.published.ledger}
        return [entries[passage.id] for passage in self.originals if passage.id in entries]

    def compute_p_value(self, training_passages: Sequence[Passage]) -> float:
        """Return the owner's corrected p-value for a suspect that was trained on `training_passages`."""
        suspect = toy.Suspect(training_passages)
        key_prompts = make_prompts(
            self.select_prompt_passages(), toy.TOKENIZER, toy.WORDS_PER_PASSAGE // 2, held_out=False
        )
        responses = [suspect.answer_prompt(prompt) for prompt in key_prompts]
        pairs = self.published.pairs
        reference_logprobs = [toy.compute_rewriter_logprobs(pair) for pair in pairs]
        cloze_prompts = make_twin_prompts(pairs, reference_logprobs, toy.TOKENIZER, 4 * len(pairs))
        evidence = scorer.Evidence(
            [response.owner for response in responses],
            toy.TOKENIZER.encode([response.text for response in responses]),
            self.list_ledger_entries(),
            twin_responses=[suspect.answer_prompt(prompt) for prompt in cloze_prompts],
            logprobs=[suspect.score_pair(pair) for pair in pairs],
            rewriter=reference_logprobs,
        )
        tests = list(scorer.run_tests([self.key], ScoreParams(tests=_TESTS), evidence))
        return judge_tests(tests, ALPHAS[0], {self.key.owner})["owners"][0]["p_value"]


class PromptsThatPassedTheGate(Audit):
    """Prompts only with passages whose two rewrites passed the gate, which depends on the key."""

    def select_prompt_passages(self) -> Sequence[Passage]:
        passed_ids = {marking.id for marking in self.published.markings if marking.rewrites_kept == 2}
        return [passage for passage in self.originals if passage.id in passed_ids]


class PromptsFromTheRelease(Audit):
    """Prompts with the marked release instead of the originals."""

    def select_prompt_passages(self) -> Sequence[Passage]:
        return self.published.release


class TokensCountedOnceInEachShard(Audit):
    """Deduplicates n-grams within each of 16 shards instead of across all responses."""

    def compute_p_value(self, training_passages: Sequence[Passage]) -> float:
        def deduplicate_per_shard(ngrams: Words) -> Grams:
            values = np.concatenate([np.unique(shard) for shard in np.array_split(ngrams, 16)])
            return Grams(values, np.array([0, len(values)]))

        with mock.patch.object(Grams, "pool_values", deduplicate_per_shard):
            return super().compute_p_value(training_passages)


class EachCopyOfAPairCounted(Audit):
    """Treats copies of a pair as independent, although they share one coin."""

    def compute_p_value(self, training_passages: Sequence[Passage]) -> float:
        with mock.patch.object(scorer, "select_owner_pairs", lambda ledger, _: ledger):
            return super().compute_p_value(training_passages)


class WorstPublishedRewritesDropped(Audit):
    """Drops the third of the pairs whose published twin is least similar, which depends on the coins."""

    def list_ledger_entries(self) -> list[LedgerEntry]:
        similarities = {marking.id: marking.similarity for marking in self.published.markings}
        entries = sorted(self.published.ledger, key=lambda entry: similarities[entry.id])
        return entries[len(entries) // 3 :]


FAULTS = Audit.__subclasses__()


def measure_audits(
    key_counts: Mapping[type[Audit], int],
    scheme: str,
    alphas: Sequence[float] = ALPHAS,
    *,
    stop_on_failure: bool = False,
) -> dict[type[Audit], list[Cell]]:
    """Count the false positives of each audit class at each of `alphas`, under keys of `scheme`.

    `key_counts` has the number of keys for each class. The suspect is a non-member: it was trained on the
    originals, and not on any release. With `stop_on_failure`, a class gets no more keys once it has failed.
    """
    p_values: dict[type[Audit], list[float]] = {audit_class: [] for audit_class in key_counts}
    for key_index, key in enumerate(make_keys(max(key_counts.values()), scheme, toy.TOKENIZER)):
        for audit_class, key_count in key_counts.items():
            cells = count_rejections("", p_values[audit_class], alphas)
            has_failed = stop_on_failure and compute_familywise_p(cells) <= _STOPPING_LEVEL
            if key_index < key_count and not has_failed:
                audit = audit_class(key)
                p_values[audit_class].append(audit.compute_p_value(audit.originals))
    return {
        audit_class: count_rejections(f"whole path, {scheme}", values, alphas)
        for audit_class, values in p_values.items()
    }
