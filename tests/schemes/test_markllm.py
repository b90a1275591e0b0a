"""Tests that run MarkLLM's own code through the bridge."""

from collections import deque
from dataclasses import replace

import numpy as np
import pytest

import watershed
from tests.support import tiny
from tests.support.inputs import make_keys
from watershed import WatershedError, plugins
from watershed.contracts.v1.stages_pb2 import ModelRef, Sampling
from watershed.engine.decoder import decode
from watershed.engine.model import get_shared_model
from watershed.engine.requests import SamplingRequest
from watershed.watermark.decoys import score_per_text

SCHEME_NAMES = ["markllm:EWD", "markllm:EXP", "markllm:KGW", "markllm:SWEET", "markllm:Unigram"]


@pytest.mark.parametrize("scheme", SCHEME_NAMES)
def test_marked_text_outranks_every_decoy_only_under_its_key(scheme, model_directory, key_tokenizer):
    assert scheme in plugins.list_plugin_names("schemes")
    keys = [replace(key, model=str(model_directory)) for key in make_keys(2, scheme, key_tokenizer)]
    model = get_shared_model(ModelRef(name=str(model_directory)))
    request = SamplingRequest([5, 6], 60, [1, 2, 3], keys[0])
    list(decode(model, deque([request]), Sampling(temperature=1, top_k=50, top_p=1)))
    marked_texts = [model.decode(draft.tokens) for draft in request.get_finished_drafts()]
    texts = [*marked_texts, "", "a"]
    scores = score_per_text(keys, texts, keys[0].tokenizer.encode(texts))
    assert np.isfinite(scores.z()).all()
    pooled_scores = scores.pool_texts([0, 1, 2])
    assert np.exp(pooled_scores.log_p()[0, 0]) == pytest.approx(1 / 20)
    assert pooled_scores.z()[0, 0] > 2
    assert pooled_scores.z()[0, 1] < 2


def test_decoys_control_false_positives_on_repeated_text_and_the_z_threshold_does_not(key_tokenizer):
    texts = [" ".join(tiny.make_sentences(1, word_count=2) * 30)]
    scores_by_key = [
        score_per_text([key], texts, key.tokenizer.encode(texts))
        for key in make_keys(120, "markllm:Unigram", key_tokenizer, decoys=9)
    ]
    assert np.mean([scores.key_scores.item() > 4 for scores in scores_by_key]) > 0.1
    assert np.mean([scores.log_p().item() <= np.log(0.1) + 1e-9 for scores in scores_by_key]) <= 0.1


def test_benchmark_with_too_few_decoys_is_inconclusive(tmp_path, write_spec):
    watermark = {"scheme": "markllm:Unigram", "params": {"delta": 3, "decoys": 9}, "twins": False}
    spec_path = write_spec(tmp_path, watermark=watermark, train={"clean_control": False})
    run = watershed.run(spec_path, tmp_path / "out", quiet=True)
    assert run.results["data_side"]["release"]["auroc"]["value"] > 0.8
    assert [test["name"] for test in run.results["audits"][0]["owners"][0]["tests"]] == ["key_decoys"]
    assert set(tiny.get_verdicts_by_model(run.results)["trained"].values()) == {"inconclusive"}
    assert watershed.detect(run.out / "release.jsonl", run.out / "keys/Ash.key").z[:32].mean() > 1.5


def test_keygen_rejects_a_markllm_scheme(tmp_path, model_directory):
    with pytest.raises(WatershedError, match="only in benchmarks"):
        watershed.keygen("Ash", tmp_path / "keys", scheme="markllm:KGW", model=str(model_directory))
