"""Detects a change of an endpoint's model from its answers to public prompts.

A fingerprint has several answers to each prompt, which measure the server's own variation. Later answers are
compared with it, and never with each other, so that small changes accumulate until they are detected.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from operator import eq
from statistics import fmean
from typing import Any

from google.protobuf.json_format import MessageToDict
from scipy.special import bdtrc

from watershed.auditing.planner import configure_suspect
from watershed.auditing.suspect import Suspect, create_model_client
from watershed.benchmark.planner.queries import ModelClient
from watershed.common.config import Config
from watershed.common.digests import digest_json
from watershed.contracts.v1.tables_pb2 import Access, Pair, PairLogprobs, Prompt, Response
from watershed.errors import TransientError
from watershed.execution.executor import Executor
from watershed.execution.task_graph import Shards, TaskGraph, zip_shards
from watershed.watching.fingerprint_prompts import FINGERPRINT_PROMPTS

# The number of answers to each prompt that a fingerprint stores.
SAMPLE_COUNT = 3
# The probability of reporting a change for an unchanged server whose answers vary at random.
_FALSE_CHANGE_RATE = 0.001
_MAX_NEW_TOKENS = 24
# A smaller mean difference in nats is attributed to rounding.
_LOGPROB_TOLERANCE = 0.02
_MAX_FAILED_SHARE = 0.25
_IDENTIFYING_ACCESS_FIELDS = ("served", "chat", "prompt_form", "logprobs", "top_logprobs", "sampled")

# A continuation, the log-probabilities of the prompt's tokens, or None if the query failed.
Answer = str | list[float] | None


class Fingerprint(Config):
    """The answers of one version of an endpoint's model."""

    id: str
    # The start of the round in which it was taken.
    taken: str
    # An `Access` row.
    access: dict[str, Any]
    # A digest of the prompts, and of the fields of `access` that identify the model and its API.
    method_digest: str
    # `SAMPLE_COUNT` lists, each with an answer for each prompt.
    samples: list[list[Answer]]


@dataclass(frozen=True)
class FingerprintWorkload:
    """Asks `client` for one answer to each prompt in `shards`."""

    client: ModelClient
    # A table of `Pair` if `uses_logprobs`, and otherwise of `Prompt`.
    shards: Shards
    uses_logprobs: bool

    def plan(self, graph: TaskGraph) -> Shards:
        """Request the generator task from `graph`, and return its table."""
        label = "fingerprint the suspect"
        if self.uses_logprobs:
            return self.client.score_pairs(graph, label, zip_shards(pairs=self.shards))
        return self.client.fill_gaps(graph, label, zip_shards(prompts=self.shards), _MAX_NEW_TOKENS)


def update_fingerprint(
    executor: Executor, suspect: Suspect, access: Access, baseline: Fingerprint | None, timestamp: str
) -> tuple[Fingerprint, int]:
    """Return `baseline` if `suspect` still matches it and otherwise a new fingerprint, with the query count.

    `access` is the result of probing `suspect`, and `timestamp` is stored in a new fingerprint. Raise
    `TransientError` if too many queries fail.
    """
    identity = [getattr(access, name) for name in _IDENTIFYING_ACCESS_FIELDS]
    method_digest = digest_json(FINGERPRINT_PROMPTS, _MAX_NEW_TOKENS, identity, suspect.request_fields)
    samples = [_sample_answers(executor, suspect, access)]
    if baseline and baseline.method_digest == method_digest and not has_changed(baseline.samples, samples[0]):
        return baseline, len(FINGERPRINT_PROMPTS)
    while len(samples) < SAMPLE_COUNT:
        samples.append(_sample_answers(executor, suspect, access))
    fingerprint = Fingerprint(
        id=secrets.token_hex(8),
        taken=timestamp,
        access=MessageToDict(access, preserving_proto_field_name=True),
        method_digest=method_digest,
        samples=samples,
    )
    return fingerprint, SAMPLE_COUNT * len(FINGERPRINT_PROMPTS)


def _sample_answers(executor: Executor, suspect: Suspect, access: Access) -> list[Answer]:
    """Return a new answer of `suspect` to each of `FINGERPRINT_PROMPTS`."""
    client = configure_suspect(create_model_client(executor, suspect), access, secrets.token_hex(16), 0)
    if access.logprobs:
        answers, errors = _fetch_logprobs(executor, client)
    else:
        answers, errors = _fetch_continuations(executor, client)
    failed_count = answers.count(None)
    if failed_count > _MAX_FAILED_SHARE * len(answers):
        cause = next(filter(None, errors), "an unknown error")
        raise TransientError(
            f"{failed_count} of {len(answers)} fingerprint queries to {suspect.label} failed, the first with "
            f"{cause}. Check the server."
        )
    return answers


def _fetch_logprobs(executor: Executor, client: ModelClient) -> tuple[list[Answer], list[str]]:
    texts = zip(FINGERPRINT_PROMPTS[::2], FINGERPRINT_PROMPTS[1::2], strict=True)
    pairs = [Pair(id=str(index), first=first, second=second) for index, (first, second) in enumerate(texts)]
    workload = FingerprintWorkload(client, [executor.upload_rows(Pair, pairs, "pairs")], uses_logprobs=True)
    rows = executor.download_rows(PairLogprobs, executor.run(workload))
    answers: list[Answer] = [list(values) or None for row in rows for values in (row.first, row.second)]
    return answers, [row.error for row in rows]


def _fetch_continuations(executor: Executor, client: ModelClient) -> tuple[list[Answer], list[str]]:
    prompts = [Prompt(id=str(index), prompt=text) for index, text in enumerate(FINGERPRINT_PROMPTS)]
    workload = FingerprintWorkload(
        client, [executor.upload_rows(Prompt, prompts, "prompts")], uses_logprobs=False
    )
    rows = executor.download_rows(Response, executor.run(workload))
    return [None if row.failure == "error" else row.text for row in rows], [row.error for row in rows]


def has_changed(baseline_samples: Sequence[Sequence[Answer]], new_answers: Sequence[Answer]) -> bool:
    """Return whether `new_answers` come from another model than `baseline_samples`.

    For an unchanged server, the answers to one prompt are exchangeable, so each is equally likely to be their
    outlier. The number of prompts whose outlier is the new answer is then binomial.
    """
    outlier_indexes = [_find_outlier(answers) for answers in zip(new_answers, *baseline_samples, strict=True)]
    trial_count = len(outlier_indexes) - outlier_indexes.count(None)
    p_value = bdtrc(outlier_indexes.count(0) - 1, trial_count, 1 / (len(baseline_samples) + 1))
    return bool(p_value <= _FALSE_CHANGE_RATE)


def _find_outlier(answers: Sequence[Answer]) -> int | None:
    """Return the index of the answer that is farthest from the others, or None for a tie or a failure."""
    valid_answers = [answer for answer in answers if answer is not None]
    if len(valid_answers) < len(answers):
        return None
    distances = [
        fmean(_compute_distance(answer, other) for other in valid_answers) for answer in valid_answers
    ]
    max_distance = max(distances)
    return distances.index(max_distance) if distances.count(max_distance) == 1 else None


def _compute_distance(first: str | list[float], second: str | list[float]) -> float:
    """Return the share of two texts after their common prefix, or two log-probabilities' mean difference."""
    if first == second:
        return 0
    if isinstance(first, str) and isinstance(second, str):
        prefix_length = sum(takewhile(bool, map(eq, first, second)))
        return 1 - prefix_length / max(len(first), len(second))
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        difference = fmean(abs(left - right) for left, right in zip(first, second, strict=True))
        return max(difference - _LOGPROB_TOLERANCE, 0)
    return 1
