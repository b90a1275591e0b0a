"""Scoring two texts with one pass over their common prefix."""

import pytest

from tests.support import tiny
from watershed.contracts.v1.stages_pb2 import ModelRef
from watershed.engine.logprobs import compute_branch_logprobs, compute_token_logprobs
from watershed.engine.model import get_shared_model


@pytest.mark.parametrize("family", ["llama", "gemma2", "gpt2"])
def test_branches_match_separate_passes(tmp_path, family):
    model = get_shared_model(ModelRef(name=str(tiny.save_model(tmp_path, family))))
    prefixes = tiny.make_sentences(40, seed=1, word_count=9)
    text_pairs = [(f"{prefix} big end", f"{prefix} very large end") for prefix in prefixes]
    text_pairs += [("a b c", "a b c d"), ("x y z", "p q r")]
    for texts, branches in zip(text_pairs, compute_branch_logprobs(model, text_pairs), strict=True):
        first, second = compute_token_logprobs(model, texts)
        prefix_length = len(first) - len(branches[0])
        assert branches[0] == pytest.approx(first[prefix_length:], abs=1e-4)
        assert branches[1] == pytest.approx(second[prefix_length:], abs=1e-4)
