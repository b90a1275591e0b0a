"""Compares the generator's model server backends with its in-process backend."""

import shutil
import socket
from itertools import count

import pytest
import torch
import transformers
from huggingface_hub import constants
from peft import LoraConfig, get_peft_model

from tests.support import llama_cpp, tiny
from tests.support.inputs import SMALL_CHAT_MODEL
from watershed import WatershedError
from watershed.common import hub
from watershed.common.parquet import read_rows, write_rows
from watershed.contracts.v1.stages_pb2 import GenerateParams, ModelRef
from watershed.contracts.v1.tables_pb2 import Judgement, Pair, PairLogprobs, Passage, Prompt, Response
from watershed.errors import TransientError
from watershed.execution.stage import StageContext
from watershed_services.generator import STAGE
from watershed_services.generator.backends import endpoint as endpoint_module

TEXTS = tiny.make_sentences(4, word_count=5)
WEIGHTS_ID = "ab" * 32


@pytest.fixture
def run_generator(tmp_path, model_directory):
    """A function that returns the completions of `texts`, or with `score_pairs` their log-probabilities.

    It queries the server at `url`, or runs the model in process if `url` is None.
    """
    run_numbers = count()

    def run(
        url=None,
        api="tgi",
        score_pairs=False,
        weights=None,
        texts=TEXTS,
        wait_seconds=0,
        progress=lambda _: None,
        **overrides,
    ):
        run_directory = tmp_path / str(next(run_numbers))
        input_directory = run_directory / "in"
        output_directory = run_directory / "out"
        fields = {"model": {"name": str(model_directory)}, "sampling": {"top_p": 1}, "max_new_tokens": 8}
        if score_pairs:
            fields["score_pairs"] = {}
            pairs = [Pair(first=text, second=text) for text in texts]
            write_rows(input_directory / "pairs.parquet", Pair, pairs)
        else:
            prompts = [Prompt(id=text, prompt=text) for text in texts]
            write_rows(input_directory / "prompts.parquet", Prompt, prompts)
        if url:
            fields["server"] = {"api": api, "url": url, "wait_seconds": wait_seconds}
        if weights:
            fields["weights_id"] = WEIGHTS_ID if url else str(weights)
            (input_directory / "weights").symlink_to(weights)

        context = StageContext(
            input_directory, output_directory, progress=progress, exports=tmp_path / "exports"
        )
        STAGE.run(GenerateParams(**(fields | overrides)), context)
        if score_pairs:
            return [logprob for row in read_rows(output_directory, PairLogprobs) for logprob in row.first]
        return [row.text for row in read_rows(output_directory, Response)]

    return run


@pytest.fixture
def adapter_directory(model_directory, tmp_path):
    torch.manual_seed(0)
    base_model = transformers.AutoModelForCausalLM.from_pretrained(model_directory)
    get_peft_model(base_model, LoraConfig(init_lora_weights=False)).save_pretrained(tmp_path / "adapter")
    return tmp_path / "adapter"


def run_judge(directory, **fields):
    """Return the labels that the judge gives to an identical rewrite and an unrelated one."""
    originals = ["The bridge opened in May.", "Prices rose last year."]
    rewrites = [originals[0], "Cats like fish."]
    for file_name, texts in {"originals.parquet": originals, "texts.parquet": rewrites}.items():
        passages = [Passage(id=str(index), text=text) for index, text in enumerate(texts)]
        write_rows(directory / "in" / file_name, Passage, passages)
    STAGE.run(GenerateParams(**fields), StageContext(directory / "in", directory / "out"))
    return [row.label for row in read_rows(directory / "out", Judgement)]


def test_server_output_matches_the_in_process_model(run_generator, serve_tgi):
    url = serve_tgi().url
    assert run_generator(url) == run_generator()
    expected_logprobs = pytest.approx(run_generator(score_pairs=True), abs=1e-4)
    assert run_generator(url, score_pairs=True) == expected_logprobs
    assert run_generator(f"{url}/v1", "openai", score_pairs=True) == expected_logprobs


@pytest.mark.parametrize("truncation", [{"top_p": 1}, {"top_k": 50, "top_p": 0.9}])
def test_tgi_sampling_is_valid_and_seeded(run_generator, serve_tgi, truncation):
    url = serve_tgi().url
    sampling = truncation | {"temperature": 1}
    completions = run_generator(url, sampling=sampling)
    assert run_generator(url, sampling=sampling) == completions
    assert run_generator(url, sampling=sampling, seed=1) != completions


@pytest.mark.parametrize("weights_kind", ["adapter", "full"])
def test_trained_weights_are_exported_and_the_base_model_is_rejected(
    run_generator, serve_tgi, adapter_directory, tmp_path, weights_kind
):
    if weights_kind == "adapter":
        weights = adapter_directory
    else:
        weights = tiny.save_model(tmp_path / "full", initializer_range=0.2)
    with pytest.raises(WatershedError, match=f"Start it with MODEL_ID=.*{WEIGHTS_ID}"):
        run_generator(serve_tgi().url, weights=weights)

    setting_lines = (tmp_path / "exports/wanted.env").read_text().splitlines()
    settings = dict(line.split("=", 1) for line in setting_lines)
    url = serve_tgi(settings["MODEL_ID"], adapters=settings.get("LORA_ADAPTERS")).url
    expected = run_generator(weights=weights)
    assert run_generator(url, weights=weights) == expected
    assert run_generator() != expected


def test_base_model_task_does_not_restart_a_server_that_has_an_adapter(
    run_generator, serve_tgi, adapter_directory, tmp_path
):
    url = serve_tgi(adapters=f"{WEIGHTS_ID}={adapter_directory}").url
    run_generator(url, weights=adapter_directory)
    settings_with_adapter = (tmp_path / "exports/wanted.env").read_text()
    assert run_generator(url) == run_generator()
    assert (tmp_path / "exports/wanted.env").read_text() == settings_with_adapter


def test_task_fails_if_the_server_changes_its_model(run_generator, serve_tgi):
    server = serve_tgi()

    def change_model_after_first_answer(fraction):
        if fraction > 0:
            server.name = "another"

    with pytest.raises(TransientError, match="changed its model"):
        run_generator(server.url, progress=change_model_after_first_answer)


def test_missing_prompt_logprobs_raise_an_error(run_generator, serve_tgi):
    with pytest.raises(WatershedError, match="--enable-prefill-logprobs"):
        run_generator(serve_tgi(prefill=False).url, score_pairs=True)


def test_overload_is_retried_and_a_rejected_query_is_not(run_generator, serve_tgi, monkeypatch):
    monkeypatch.setattr(endpoint_module, "_INITIAL_RETRY_DELAY_SECONDS", 0.001)
    server = serve_tgi()
    server.failure_statuses = [429, 424, 500, 503]
    assert run_generator(server.url) == run_generator()
    server.failure_statuses = [429] * 1000
    with pytest.raises(TransientError, match="is overloaded: 429"):
        run_generator(server.url)
    server.failure_statuses = [503] * 100
    with pytest.raises(TransientError, match="failed 7 times, last with 503"):
        run_generator(server.url)
    server.failure_statuses = [422]
    with pytest.raises(WatershedError, match="rejected a query: 422"):
        run_generator(server.url)


def test_server_receives_its_api_key_and_never_the_hub_token_in_offline_mode(
    run_generator, serve_tgi, monkeypatch
):
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    server = serve_tgi()
    run_generator(server.url)
    monkeypatch.setenv("WATERSHED_SERVER_API_KEY", "server-key")
    run_generator(server.url)
    assert server.authorization_headers == {"Bearer none", "Bearer server-key"}


def test_real_llama_cpp_server_matches_the_in_process_model(run_generator, tmp_path):
    model = ModelRef(name=SMALL_CHAT_MODEL)
    weights = tmp_path / "weights"
    weights.mkdir()
    for file_name in ("config.json", "tokenizer.json", "model.safetensors"):
        shutil.copy(hub.fetch_model_file(model, file_name), weights)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    url = f"http://127.0.0.1:{port}/v1"
    options = {"url": url, "api": "openai", "model": model}
    with pytest.raises(WatershedError, match=f"is not responding.*a name containing {WEIGHTS_ID}"):
        run_generator(**options, weights=weights)

    gguf_path = tmp_path / f"{WEIGHTS_ID}.gguf"
    llama_cpp.convert_to_gguf(tmp_path / "exports" / WEIGHTS_ID, gguf_path)
    texts = ["The state of our union is", "Four score and seven years ago"]
    greedy_completions = run_generator(model=model, texts=texts)
    with llama_cpp.run_llama_server(gguf_path, port):
        assert run_generator(**options, weights=weights, texts=texts, wait_seconds=60) == greedy_completions
        labels = run_judge(tmp_path / "served", judge={"share": 1, "url": url, "name": "judge"})
        assert labels == run_judge(tmp_path / "local", judge={"share": 1}, model=model)
        sampling = {"temperature": 2, "top_k": 0, "top_p": 1}
        assert run_generator(**options, weights=weights, texts=texts, sampling=sampling) != greedy_completions
        with pytest.raises(WatershedError, match="without prompt log-probabilities"):
            run_generator(**options, weights=weights, score_pairs=True)
        with pytest.raises(WatershedError, match=f"serves '.*{WEIGHTS_ID}.*the name {SMALL_CHAT_MODEL}"):
            run_generator(**options)
