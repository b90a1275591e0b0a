"""The key test: one exact tail probability over the distinct (context, token) pairs of an owner's texts."""

from collections.abc import Iterable

import numpy as np

from watershed.common.tokenizer import Tokens
from watershed.contracts.v1.tables_pb2 import TestResult
from watershed.watermark.decoys import DecoyScores
from watershed.watermark.detector import Detector, Grams, Scores
from watershed.watermark.key import Key
from watershed.watermark.site_detector import ObservedVariants, pool_variants, score_variants


def run_key_test(key: Key, pooled_grams: Grams, name: str = "key") -> TestResult:
    """Score `pooled_grams` under `key`, and return the result as the test `name`.

    The n-grams must be chosen independently of `key`, and pooled over the entire audit.
    """
    return _make_result(key.owner, name, Detector([key]).score_grams(pooled_grams))


def run_site_test(key: Key, observations: Iterable[ObservedVariants], name: str) -> TestResult:
    """Score the distinct sites of `observations` under the substitution `key`, as the test `name`."""
    return _make_result(key.owner, name, score_variants([key], [pool_variants(observations)]))


def _make_result(owner: str, name: str, scores: Scores) -> TestResult:
    return TestResult(
        owner=owner,
        name=name,
        access="text",
        exact=name != "key_marked",
        log_p=scores.log_p().item(),
        z=scores.z().item(),
        evidence=scores.counts.item(),
        tried=scores.counts.item(),
    )


def pool_unprompted_grams(responses: Tokens, prompts: Tokens, context_width: int) -> Grams:
    """Pool the n-grams of `responses`, except those whose context occurs in the matching one of `prompts`.

    A response that echoes its prompt would otherwise repeat the prompt's watermark. If `context_width` is 0,
    the token itself is looked up in the prompt.
    """
    grams = Grams.from_tokens(responses, context_width, distinct=False)
    lookup_width = max(context_width - 1, 0)
    response_contexts = Grams.from_tokens(responses, lookup_width, distinct=False)
    prompt_contexts = Grams.from_tokens(prompts, lookup_width, distinct=False)
    # The empty array sets the dtype when there are no responses.
    selected_grams = [grams.values[:0]]
    for index in range(len(responses.offsets) - 1):
        text_grams = grams[index]
        is_in_prompt = np.isin(response_contexts[index][: len(text_grams)], prompt_contexts[index])
        selected_grams.append(text_grams[~is_in_prompt])
    return Grams.pool_values(np.concatenate(selected_grams))


def run_decoy_test(owner: str, key_index: int, pooled_scores: DecoyScores, name: str) -> TestResult:
    """Rank the score of `owner`, in column `key_index` of `pooled_scores`, among those of the decoy keys.

    The p-value is exact, and at least 1 / (1 + decoys). The `name` "key" is reported as "key_decoys".
    """
    decoy_count = pooled_scores.decoys.shape[1]
    return TestResult(
        owner=owner,
        name="key_decoys" if name == "key" else name,
        access="text",
        exact=True,
        log_p=pooled_scores.log_p()[0, key_index],
        z=pooled_scores.z()[0, key_index],
        evidence=decoy_count,
        tried=decoy_count,
    )
