"""Runs the configured tests on one model for every owner."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from watershed.common.tokenizer import Tokens
from watershed.contracts.v1.stages_pb2 import ScoreParams
from watershed.contracts.v1.tables_pb2 import (
    CanaryFact,
    LedgerEntry,
    PairLogprobs,
    PairRole,
    Response,
    TestResult,
)
from watershed.watermark.cloze import find_pair_gaps
from watershed.watermark.decoys import DecoyScores
from watershed.watermark.detector import Grams
from watershed.watermark.key import Key
from watershed.watermark.site_detector import ObservedVariants
from watershed_services.scorer.canary_test import run_canary_test
from watershed_services.scorer.key_test import (
    pool_unprompted_grams,
    run_decoy_test,
    run_key_test,
    run_site_test,
)
from watershed_services.scorer.twin_tests import (
    ACCESS_BY_TEST,
    compute_logprob_differences,
    compute_word_differences,
    run_twin_test,
    select_owner_pairs,
)

_OwnerRow = TypeVar("_OwnerRow", CanaryFact, LedgerEntry, PairLogprobs, Response)
_DEFAULT_ROLE = PairRole()


@dataclass(frozen=True)
class Evidence:
    """The inputs of the tests. Its texts are a model's responses to unmarked prompts, or a corpus."""

    # For each text, the owner in whose key test it counts. None for a response to a held-out prompt.
    owners: Sequence[str | None]
    # The texts under the keys' tokenizer.
    tokens: Tokens
    ledger: Sequence[LedgerEntry] = ()
    # The model's responses to prefixes of twins.
    twin_responses: Sequence[Response] = ()
    # The twins' log-probabilities under the model.
    logprobs: Sequence[PairLogprobs] = ()
    # The same under the rewriting model, and under any better reference that was fixed before the release.
    rewriter: Sequence[PairLogprobs] = ()
    reference: Sequence[PairLogprobs] = ()
    # The tokens of the texts' prompts, for the key tests that exclude the n-grams of a prompt.
    prompts: Tokens | None = None
    # The texts' scores, if the scheme is a `BridgedScheme`.
    decoy_scores: DecoyScores | None = None
    # The variants in each text, if the scheme is substitution.
    variants: Sequence[ObservedVariants] = ()
    roles: Sequence[PairRole] = ()
    canary_facts: Sequence[CanaryFact] = ()
    canary_responses: Sequence[Response] = ()


def run_tests(keys: Sequence[Key], params: ScoreParams, evidence: Evidence) -> Iterator[TestResult]:
    """Yield the results of `params.tests` on `evidence` for `keys`, which share a scheme and a tokenizer."""
    if "key_marked" in params.tests and keys[0].uses_sites:
        yield from (run_site_test(key, evidence.variants, "key_marked") for key in keys)
    elif "key_marked" in params.tests and evidence.prompts:
        pooled_grams = pool_unprompted_grams(evidence.tokens, evidence.prompts, _get_context_width(keys[0]))
        yield from (run_key_test(key, pooled_grams, "key_marked") for key in keys)
    text_indices = defaultdict(list)
    for index, owner in enumerate(evidence.owners):
        text_indices[owner].append(index)
    ledgers = _group_by_owner(evidence.ledger)
    twin_responses = _group_by_owner(evidence.twin_responses)
    rewriter = _group_by_owner(evidence.rewriter)
    canary_facts = _group_by_owner(evidence.canary_facts)
    canary_responses = _group_by_owner(evidence.canary_responses)
    roles = {(row.owner, row.id): row for row in evidence.roles}
    logprobs = {pair_key: PairLogprobs() for pair_key, role in roles.items() if role.withheld}
    reference = dict(logprobs)
    logprobs |= {(row.owner, row.id): row for row in evidence.logprobs}
    reference |= {(row.owner, row.id): row for row in evidence.reference or evidence.rewriter}
    twin_tests = [name for name in ACCESS_BY_TEST if name in params.tests]
    for key_index, key in enumerate(keys):
        pairs = select_owner_pairs(ledgers[key.owner], key)
        pair_roles = [roles.get((pair.owner, pair.id), _DEFAULT_ROLE) for pair in pairs]
        for name in ("release", "key"):
            if name in params.tests:
                yield _test_owner_texts(name, key, key_index, text_indices[key.owner], params, evidence)
        for name in twin_tests:
            if name == "twin_logprob":
                differences = compute_logprob_differences(
                    pairs, logprobs, reference, are_sites=key.uses_sites
                )
            else:
                gaps = find_pair_gaps(pairs, rewriter[key.owner], key.tokenizer, are_sites=key.uses_sites)
                differences = compute_word_differences(
                    pairs,
                    gaps,
                    twin_responses[key.owner],
                    use_top_tokens=name == "twin_top",
                    is_version_1=params.bundle_version == 1,
                )
            yield from run_twin_test(
                key.owner, name, pairs, differences, pair_roles, params, are_sites=key.uses_sites
            )
        if "canary" in params.tests:
            yield run_canary_test(
                key, canary_facts[key.owner], canary_responses[key.owner], params.penalize_missing
            )


def _get_context_width(key: Key) -> int:
    return getattr(key.scheme, "context_width", 0)


def _test_owner_texts(
    name: str, key: Key, key_index: int, text_indices: Sequence[int], params: ScoreParams, evidence: Evidence
) -> TestResult:
    if key.uses_sites:
        return run_site_test(key, (evidence.variants[index] for index in text_indices), name)
    if evidence.decoy_scores:
        # Copies of a text count once.
        index_by_text = {evidence.tokens.take([index]).ids.tobytes(): index for index in text_indices}
        pooled_scores = evidence.decoy_scores.pool_texts(list(index_by_text.values()))
        return run_decoy_test(key.owner, key_index, pooled_scores, name)
    tokens = evidence.tokens.take(text_indices)
    if params.bundle_version >= 2 and evidence.prompts:
        # An owner's originals may quote marked text, which an echo of the prompt would repeat.
        pooled_grams = pool_unprompted_grams(
            tokens, evidence.prompts.take(text_indices), _get_context_width(key)
        )
    else:
        pooled_grams = Grams.pool_values(
            Grams.from_tokens(tokens, _get_context_width(key), distinct=False).values
        )
    result = run_key_test(key, pooled_grams, name)
    if params.penalize_missing:
        result.log_p_without_missing = result.log_p
        # A missing response could have had any score, so the worst case is no evidence.
        if not np.diff(tokens.offsets).all():
            result.log_p = 0
            result.z = 0
    return result


def _group_by_owner(rows: Iterable[_OwnerRow]) -> dict[str, list[_OwnerRow]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row.owner].append(row)
    return groups
