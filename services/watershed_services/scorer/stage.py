"""The scorer's entry point, which scores every text under every key and then runs the tests."""

import sys
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from watershed.common.parquet import read_rows, stream_rows, write_batches, write_rows
from watershed.common.tokenizer import TokenBuffer, Tokens
from watershed.contracts.v1.stages_pb2 import ScoreParams
from watershed.contracts.v1.tables_pb2 import (
    CanaryFact,
    LedgerEntry,
    PairLogprobs,
    PairRole,
    Passage,
    Response,
    Score,
    TestResult,
)
from watershed.contracts.v1.task_pb2 import Summary
from watershed.execution.stage import StageContext
from watershed.schemes.substitution import Substitution
from watershed.substitution.sites import SiteFinder
from watershed.watermark.decoys import DecoyScores, score_per_text
from watershed.watermark.detector import Scores
from watershed.watermark.key import Key
from watershed.watermark.site_detector import ObservedVariants, observe_variants, score_variants
from watershed_services.scorer.audit import Evidence, run_tests

_MAX_BATCH_TEXTS = 8192
# A batch has one score for each text and key.
_MAX_BATCH_SCORES = 2_000_000


def run(params: ScoreParams, context: StageContext) -> Summary:
    """Write scores.parquet, and tests.parquet with the results of `params.tests`.

    One task reads all shards, because a token must count once in the entire audit. Only the tokens of the
    scored texts stay in memory.
    """
    scorer = _TextScorer(context.keys, params, context.inputs)
    write_batches(context.outputs / "scores.parquet", Score, scorer.score_batches())
    evidence = scorer.build_evidence()
    write_rows(context.outputs / "tests.parquet", TestResult, run_tests(context.keys, params, evidence))
    return Summary(counts={"texts": len(evidence.owners), "tokens": len(evidence.tokens.ids)})


class _TextScorer:
    """Scores the input texts in batches, and accumulates the evidence for the tests."""

    def __init__(self, keys: Sequence[Key], params: ScoreParams, input_directory: Path) -> None:
        self._keys = keys
        self._input_directory = input_directory
        self._tokenizer = keys[0].tokenizer
        self._counts_repeats = getattr(keys[0].scheme, "benchmark_counts_repeats", False)
        self._needs_prompts = "key_marked" in params.tests or params.bundle_version >= 2
        self._text_tokens = TokenBuffer()
        self._prompt_tokens = TokenBuffer()
        self._owners: list[str | None] = []
        self._twin_responses: list[Response] = []
        self._decoy_scores: list[DecoyScores] = []
        self._variants: list[ObservedVariants] = []

    def score_batches(self) -> Iterator[dict[str, object]]:
        """Yield the columns of scores.parquet for each batch of passages and unmarked responses."""
        passages = stream_rows(self._input_directory / "texts", Passage)
        rows: Iterator[Response | Passage] = chain(passages, self._stream_unmarked_responses())
        batch_size = min(_MAX_BATCH_TEXTS, _MAX_BATCH_SCORES // len(self._keys) + 1)
        while batch := list(islice(rows, batch_size)):
            yield self._score_batch(batch)

    def build_evidence(self) -> Evidence:
        """Return the evidence for the tests. `score_batches` must have been exhausted."""
        return Evidence(
            self._owners,
            self._text_tokens.to_tokens(),
            ledger=read_rows(self._input_directory / "ledger", LedgerEntry),
            twin_responses=self._twin_responses,
            rewriter=read_rows(self._input_directory / "rewriter", PairLogprobs),
            logprobs=read_rows(self._input_directory / "logprobs", PairLogprobs),
            reference=read_rows(self._input_directory / "reference", PairLogprobs),
            prompts=self._prompt_tokens.to_tokens(),
            decoy_scores=DecoyScores.concatenate(self._decoy_scores) if self._decoy_scores else None,
            variants=self._variants,
            roles=read_rows(self._input_directory / "roles", PairRole),
            canary_facts=read_rows(self._input_directory / "canary_facts", CanaryFact),
            canary_responses=read_rows(self._input_directory / "canary_responses", Response),
        )

    def _stream_unmarked_responses(self) -> Iterator[Response]:
        """Yield the responses to unmarked prompts, and store the others for the twin tests."""
        for row in stream_rows(self._input_directory / "responses", Response):
            if row.marked:
                self._twin_responses.append(row)
            else:
                yield row

    def _score_batch(self, batch: Sequence[Response | Passage]) -> dict[str, object]:
        texts = [row.text for row in batch]
        held_out = [getattr(row, "held_out", False) for row in batch]
        tokens = self._tokenizer.encode(texts)
        self._text_tokens.add(tokens)
        for row, is_held_out in zip(batch, held_out, strict=True):
            self._owners.append(None if is_held_out else sys.intern(row.owner))
        if self._needs_prompts:
            self._prompt_tokens.add(self._tokenizer.encode([getattr(row, "prompt", "") for row in batch]))
        scores = self._score_texts(texts, tokens)
        z = scores.z().astype(np.float32)
        row_offsets = np.arange(len(batch) + 1) * len(self._keys)
        return {
            "id": [row.id for row in batch],
            "owner": [row.owner for row in batch],
            "held_out": held_out,
            "tokens_scored": scores.counts,
            "z": pa.LargeListArray.from_arrays(row_offsets, z.ravel()),
        }

    def _score_texts(self, texts: Sequence[str], tokens: Tokens) -> Scores | DecoyScores:
        scheme = self._keys[0].scheme
        if isinstance(scheme, Substitution):
            finder = SiteFinder(scheme)
            variants = [observe_variants(finder, text) for text in texts]
            self._variants += variants
            return score_variants(self._keys, variants)
        scores = score_per_text(self._keys, texts, tokens, distinct=not self._counts_repeats)
        if isinstance(scores, DecoyScores):
            self._decoy_scores.append(scores)
        return scores
