"""Tests audits of real models that memorized a release: in process, behind TGI's API, and in llama.cpp."""

from functools import partial

import gguf
import pytest

import watershed
from tests.support import llama_cpp
from tests.support.auditing import get_test_names, get_verdicts
from tests.support.inputs import SMALL_CHAT_MODEL
from tests.support.stages import run_stage
from tests.support.toy_owner import make_owner, open_isolated_directory
from tests.support.toy_server import is_public_text
from watershed import WatershedError
from watershed.common import hub
from watershed.common.parquet import write_rows
from watershed.contracts.v1.stages_pb2 import ModelRef, TrainParams
from watershed.contracts.v1.tables_pb2 import Passage


@pytest.fixture(scope="module")
def trained_weights(tmp_path_factory, model_directory):
    """Return the directories of models trained on Ash's release with a non-key tokenizer, by method."""
    with open_isolated_directory() as owner_directory:
        release = make_owner(owner_directory, "Ash").release
    settings = {"epochs": 40, "learning_rate": 0.01, "batch_size": 16, "max_tokens": 256, "lora_rank": 16}
    weight_directories = {}
    for method in ("full", "lora"):
        directory = tmp_path_factory.mktemp(method)
        write_rows(directory / "in/texts/0.parquet", Passage, (Passage(text=text) for text in release))
        params = TrainParams(model={"name": str(model_directory)}, members=[""], method=method, **settings)
        run_stage("trainer", params, directory)
        weight_directories[method] = directory / "out/weights"
    return weight_directories


@pytest.fixture
def audit_tiny_model(audit):
    """Provide `audit` for the tiny models, which know no English and so fail the positive control."""
    return partial(audit, None, skip_control=True)


@pytest.fixture(scope="module")
def llama_cpp_url(tmp_path_factory):
    for name in llama_cpp.MODEL_FILE_NAMES:
        snapshot_directory = hub.fetch_model_file(ModelRef(name=SMALL_CHAT_MODEL), name).parent
    gguf_path = tmp_path_factory.mktemp("gguf") / "model.gguf"
    llama_cpp.convert_to_gguf(snapshot_directory, gguf_path, gguf.GGMLQuantizationType.Q8_0)
    with llama_cpp.serve_gguf(gguf_path) as url:
        yield url


def test_model_that_fails_the_control_is_refused_by_default(audit, ash, model_directory):
    with pytest.raises(WatershedError, match="control"):
        audit(None, ash, model=model_directory)


def test_local_model_and_adapter_are_detected_and_base_model_is_not(
    audit_tiny_model, ash, birch, trained_weights, model_directory, tmp_path
):
    for model, reference in [(trained_weights["full"], None), (trained_weights["lora"], model_directory)]:
        results = audit_tiny_model(ash, birch, model=model, reference=reference)
        assert get_verdicts(results) == ["detected", "inconclusive"]
        assert get_test_names(results) == ["twin_logprob"]
    assert watershed.verify(tmp_path / "out", ash.key.parent, [ash.ledger, birch.ledger]).results == results
    assert get_verdicts(audit_tiny_model(ash, model=model_directory, reference=model_directory)) == [
        "inconclusive"
    ]
    assert get_test_names(audit_tiny_model(ash, model=model_directory, chat=True)) == ["twin_text"]


def test_reference_cannot_change_after_first_audit(audit_tiny_model, ash, trained_weights, model_directory):
    audit_tiny_model(ash, model=trained_weights["full"], reference=model_directory)
    with pytest.raises(WatershedError, match="fixed its reference"):
        audit_tiny_model(ash, model=trained_weights["full"], reference=trained_weights["lora"])
    audit_tiny_model(ash, model=trained_weights["full"], reference=model_directory)
    audit_tiny_model(ash, model=trained_weights["lora"])
    with pytest.raises(WatershedError, match="fixed its reference as the rewriting model"):
        audit_tiny_model(ash, model=trained_weights["lora"], reference=model_directory)


def test_tgi_probe_detects_ignored_adapter_and_missing_prefill(
    audit_tiny_model, ash, trained_weights, model_directory, serve_tgi
):
    server = serve_tgi(model_directory, adapters=f"mine={trained_weights['lora']}")
    with pytest.raises(WatershedError, match="with and without the adapter 'nime'"):
        audit_tiny_model(ash, tgi=server.url, adapter="nime")
    results = audit_tiny_model(ash, tgi=server.url, adapter="mine")
    assert get_verdicts(results) == ["detected"]
    assert get_test_names(results) == ["twin_logprob"]
    results = audit_tiny_model(ash, tgi=serve_tgi(trained_weights["full"], prefill=False).url)
    assert get_verdicts(results) == ["detected"]
    assert get_test_names(results) == ["twin_top"]


def test_tgi_model_change_aborts_the_audit(audit_tiny_model, ash, model_directory, serve_tgi):
    server = serve_tgi(model_directory)
    generate = server.generate

    def change_model_after_probe(text, options):
        if not is_public_text(text):
            server.name = "new"
        return generate(text, options)

    server.generate = change_model_after_probe
    with pytest.raises(WatershedError, match="changed to 'new'"):
        audit_tiny_model(ash, tgi=server.url, max_queries=20)
    assert audit_tiny_model(ash, tgi=server.url, max_queries=20)["access"]["served"] == "new"


@pytest.mark.parametrize(("chat", "expected_prompt_form"), [(False, "completion"), (True, "prefill")])
def test_llama_cpp_passes_the_control_with_top_logprobs(
    audit, ash, llama_cpp_url, chat, expected_prompt_form
):
    # twin_top reads only the first token, and generating more takes most of a chat's time.
    suspect = {"openai": llama_cpp_url, "name": "any", "chat": chat, "extra_body": {"max_tokens": 2}}
    results = audit(None, ash, **suspect, max_queries=10, concurrency=4)
    assert results["access"]["prompt_form"] == expected_prompt_form
    assert results["access"]["served"].endswith("model.gguf")
    assert results["controls"]["usable"]
    assert get_test_names(results) == ["twin_top"]
    assert results["owners"][0]["queries"]["error"] == 0
    assert get_verdicts(results) != ["detected"]
