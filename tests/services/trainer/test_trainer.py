"""Gradients, out-of-memory recovery, determinism and sharding of the trainer stage."""

from itertools import cycle

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

from tests.support import tiny
from tests.support.stages import run_stage
from watershed.common.parquet import read_rows, write_rows
from watershed.contracts.v1.stages_pb2 import ModelRef, TrainParams
from watershed.contracts.v1.tables_pb2 import Passage, TrainingStep
from watershed.engine import logprobs
from watershed.engine.model import LanguageModel, get_shared_model
from watershed.errors import TaskStopped
from watershed.execution.stage import Checkpoint, StageContext
from watershed_services.trainer import STAGE
from watershed_services.trainer.distributed.process_group import ProcessGroup
from watershed_services.trainer.loop import run_training_loop
from watershed_services.trainer.objectives import (
    accumulate_cross_entropy_gradients,
    build_fine_tuning_objective,
)


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_packed_gradients_match_those_of_a_padded_batch(tmp_path, monkeypatch, family):
    monkeypatch.setitem(logprobs._MAX_PACK_TOKENS, "cpu", 40)
    saved_directory = tiny.save_model(tmp_path, family)
    model = LanguageModel.load(ModelRef(name=str(saved_directory)), torch.float32)
    reference = transformers.AutoModelForCausalLM.from_pretrained(
        saved_directory, attn_implementation="eager"
    )
    batch = [np.random.default_rng(length).integers(1, 400, length).tolist() for length in (2, 30, 9, 17)]
    padded_ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, batch)), batch_first=True)
    labels = padded_ids.masked_fill(padded_ids == 0, -100)
    expected_loss = reference(padded_ids, attention_mask=padded_ids > 0, labels=labels).loss
    expected_loss.backward()

    result = accumulate_cross_entropy_gradients(model, ProcessGroup(), batch)
    assert result.loss == pytest.approx(expected_loss.item(), rel=1e-5)
    assert result.token_count == 54
    for actual, expected in zip(model.network.parameters(), reference.parameters(), strict=True):
        torch.testing.assert_close(actual.grad, expected.grad, atol=1e-5, rtol=1e-3)


def test_step_is_retried_with_smaller_micro_batches_after_oom(model_directory, tmp_path, monkeypatch):
    monkeypatch.setitem(logprobs._MAX_PACK_TOKENS, "cpu", 64)
    texts = [list(range(start, start + 12)) for start in range(1, 13)]
    params = TrainParams(epochs=2, batch_size=12, learning_rate=1e-3)

    def train_model(failing_pass):
        model = LanguageModel.load(ModelRef(name=str(model_directory)), torch.float32)
        objective = build_fine_tuning_objective(model, ProcessGroup(), texts, params)
        with tiny.simulate_memory_limit(model.network, 99, failing_pass):
            run_training_loop(model, objective, ProcessGroup(), StageContext(tmp_path, tmp_path))
        return model

    baseline_model = train_model(failing_pass=0)
    retried_model = train_model(failing_pass=2)
    assert retried_model.batch_size_divisor == 2
    baseline_gradient = baseline_model.network.model.norm.weight.grad
    retried_gradient = retried_model.network.model.norm.weight.grad
    torch.testing.assert_close(baseline_gradient, retried_gradient, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("family", ["llama", "gpt2"])
@pytest.mark.parametrize(("method", "precision"), [("full", "bfloat16"), ("lora", "float32")])
def test_training_is_deterministic_and_learns_only_members_and_background(
    tmp_path, method, precision, family
):
    base_model = ModelRef(name=str(tiny.save_model(tmp_path / "base", family)))
    texts_by_owner = {owner: tiny.make_sentences(8, seed) for seed, owner in enumerate(["in", "", "out"])}
    recipe = {"epochs": 12, "learning_rate": 0.01, "batch_size": 8, "max_tokens": 99, "lora_rank": 8}
    params = TrainParams(model=base_model, members=["in"], method=method, precision=precision, **recipe)

    def compute_mean_logprobs(model):
        means = []
        for texts in texts_by_owner.values():
            means.append(np.concatenate(list(logprobs.compute_token_logprobs(model, texts))).mean())
        return np.array(means)

    def train_and_read_weights(directory):
        for input_name, owners in {"texts": ["in", "out"], "background": [""]}.items():
            rows = [Passage(owner=owner, text=text) for owner in owners for text in texts_by_owner[owner]]
            write_rows(directory / "in" / input_name / "0.parquet", Passage, rows)
        run_stage("trainer", params, directory)
        return {path.name: path.read_bytes() for path in (directory / "out/weights").iterdir()}

    base_logprobs = compute_mean_logprobs(get_shared_model(base_model))
    weight_files = train_and_read_weights(tmp_path / "first")
    trained_logprobs = compute_mean_logprobs(
        get_shared_model(base_model, tmp_path / "first/out/weights", "1")
    )
    member_gain, background_gain, nonmember_gain = trained_logprobs - base_logprobs
    min_gain = max(nonmember_gain, 0) + 0.5
    assert member_gain > min_gain
    assert background_gain > min_gain
    assert (compute_mean_logprobs(get_shared_model(base_model)) == base_logprobs).all()
    expected_file = "adapter_model.safetensors" if method == "lora" else "model.safetensors"
    assert expected_file in weight_files
    assert train_and_read_weights(tmp_path / "second") == weight_files


@pytest.mark.skipif(torch.cuda.device_count() == 1, reason="This test needs at least two GPUs, or none.")
@pytest.mark.parametrize("scenario", ["full", "lora, then npo"])
def test_two_sharded_processes_match_one_process_including_after_a_resume(tmp_path, scenario):
    """The model has tied weights, and the last batch of an epoch has no text for one of the ranks."""
    base_model = {"name": str(tiny.save_model(tmp_path / "base", tie_word_embeddings=True))}
    input_directory = tmp_path / "in"
    checkpoint_path = tmp_path / "checkpoint"
    rows = [Passage(owner=owner, text=text) for owner, text in zip(cycle(["a", "b"]), tiny.make_sentences(9))]
    write_rows(input_directory / "texts/0.parquet", Passage, rows)
    settings = {"model": base_model, "members": ["a", "b"], "max_tokens": 99, "precision": "float32"}
    recipe = {"epochs": 20, "learning_rate": 0.001, "batch_size": 4}
    if scenario != "full":
        lora_params = TrainParams(**settings, **recipe, method="lora", lora_rank=2)
        STAGE.run(lora_params, StageContext(input_directory, input_directory))
        params_json = '{"steps": 6, "batch_size": 3, "learning_rate": 0.001, "retain_weight": 1}'
        recipe = {"unlearn": {"method": "npo", "params_json": params_json, "forget": ["a"]}}

    def run_trainer(output_directory, process_count, checkpoint=None):
        params = TrainParams(**settings, **recipe, processes=process_count)
        STAGE.run(params, StageContext(input_directory, output_directory, checkpoint=checkpoint))
        (weights_path,) = output_directory.glob("weights/*.safetensors")
        steps = read_rows(output_directory / "steps.parquet", TrainingStep)
        return load_file(weights_path), [step.loss for step in steps]

    def raise_stopped():
        raise TaskStopped

    if scenario == "full":
        with pytest.raises(TaskStopped):
            run_trainer(tmp_path / "stopped", 2, Checkpoint(checkpoint_path, lambda: True, raise_stopped))
        assert checkpoint_path.exists()
    weights, losses = run_trainer(tmp_path / "sharded", 2, Checkpoint(checkpoint_path))
    expected_weights, expected_losses = run_trainer(tmp_path / "single", 1)
    assert losses == pytest.approx(expected_losses, rel=1e-4)
    torch.testing.assert_close(weights, expected_weights, atol=2e-4, rtol=0)
