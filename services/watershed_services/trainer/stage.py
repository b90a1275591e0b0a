"""The trainer stage's entry point, which loads the data and the model, trains, and saves the weights."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model

from watershed import plugins
from watershed.common.hub import get_hub_revision
from watershed.common.model_loading import silence_transformers
from watershed.common.parquet import read_rows, write_rows
from watershed.contracts.v1.stages_pb2 import TrainParams
from watershed.contracts.v1.tables_pb2 import Passage, TrainingStep
from watershed.contracts.v1.task_pb2 import Summary
from watershed.engine.device import get_default_device, has_bfloat16
from watershed.engine.logprobs import TokenSequences, split_into_windows
from watershed.engine.model import LanguageModel
from watershed.engine.model_cache import evict_idle_models
from watershed.errors import WatershedError
from watershed.execution.stage import StageContext
from watershed_services.trainer.distributed.launcher import launch_distributed_training
from watershed_services.trainer.distributed.process_group import ProcessGroup, gather_to_cpu
from watershed_services.trainer.loop import run_training_loop
from watershed_services.trainer.objectives import (
    Objective,
    build_fine_tuning_objective,
    build_unlearning_objective,
)


def run(params: TrainParams, context: StageContext) -> Summary:
    """Train `params.model` on the inputs of `context`, in `params.processes` processes."""
    evict_idle_models(evict_all=get_default_device().type == "cuda")
    if params.processes > 1:
        return launch_distributed_training(params, context)
    return train_model(params, context)


def train_model(params: TrainParams, context: StageContext, rank: int = 0) -> Summary:
    """Run the training process `rank` with `params`. Rank 0 writes to `context.outputs`."""
    group = ProcessGroup(rank, world_size=max(params.processes, 1), use_bfloat16=_should_use_bfloat16(params))
    passages = _read_training_passages(params, context)
    torch.manual_seed(params.seed)
    model = _load_model(params, context)
    group.distribute_network(model.network)
    if not group.is_main_process:
        torch.manual_seed(params.seed + rank)  # Each rank needs different dropout masks.

    objective = _build_objective(model, group, passages, params)
    steps = run_training_loop(model, objective, group, context)
    _save_model(model, group, context)
    if group.is_main_process:
        write_rows(context.outputs / "steps.parquet", TrainingStep, steps)
    token_count = sum(step.tokens for step in steps)
    return Summary(counts={"passages": len(passages), "steps": len(steps), "tokens": token_count})


def _should_use_bfloat16(params: TrainParams) -> bool:
    if params.precision == "auto":
        return has_bfloat16(get_default_device())
    return params.precision == "bfloat16"


def _read_training_passages(params: TrainParams, context: StageContext) -> list[Passage]:
    """Return the passages of the owners in `params.members`, followed by the background passages."""
    members = set(params.members)
    passages = [row for row in read_rows(context.inputs / "texts", Passage) if row.owner in members]
    passages += read_rows(context.inputs / "background", Passage)
    return passages


def _load_model(params: TrainParams, context: StageContext) -> LanguageModel:
    """Load an unshared copy of the model, because training a cached one would contaminate the controls."""
    initial_weights = context.inputs / "weights" if params.HasField("unlearn") else None
    model = LanguageModel.load(params.model, torch.float32, initial_weights, merge=False)
    if params.method == "lora":
        _add_lora_adapter(model, params)
    return model


def _add_lora_adapter(model: LanguageModel, params: TrainParams) -> None:
    config = LoraConfig(r=params.lora_rank, lora_alpha=2 * params.lora_rank, target_modules="all-linear")
    with warnings.catch_warnings():
        # peft corrects this option for GPT-2's transposed layers, and warns that it did.
        warnings.filterwarnings("ignore", "fan_in_fan_out")
        model.network = get_peft_model(model.network, config, revision=get_hub_revision(params.model))


def _build_objective(
    model: LanguageModel, group: ProcessGroup, passages: Sequence[Passage], params: TrainParams
) -> Objective:
    if not params.HasField("unlearn"):
        return build_fine_tuning_objective(model, group, _encode_passages(model, passages, params), params)
    forget_owners = set(params.unlearn.forget)
    forget_texts = _encode_passages(model, [row for row in passages if row.owner in forget_owners], params)
    retain_texts = _encode_passages(
        model, [row for row in passages if row.owner not in forget_owners], params
    )
    unlearner_class = plugins.load("unlearners", params.unlearn.method)
    unlearner = unlearner_class.model_validate_json(params.unlearn.params_json)
    return build_unlearning_objective(model, group, forget_texts, retain_texts, unlearner, params.seed)


def _encode_passages(
    model: LanguageModel, passages: Sequence[Passage], params: TrainParams
) -> TokenSequences:
    """Tokenize `passages`, append the EOS token to each, and split them into windows that fit `model`."""
    eos_token_id = model.tokenizer.eos_token_id
    suffix = [] if eos_token_id is None else [eos_token_id]
    window_size = min(params.max_tokens, model.max_tokens)
    encoded_passages = model.encode([passage.text for passage in passages])
    texts = [
        window
        for token_ids in encoded_passages
        for window in split_into_windows(token_ids + suffix, window_size)
    ]
    if not texts:
        raise WatershedError(
            f"The training set is empty: {len(passages):,} passages produced no token sequences. Check that "
            "the release is not empty."
        )
    return texts


def _save_model(model: LanguageModel, group: ProcessGroup, context: StageContext) -> None:
    """Write the weights and the tokenizer of `model`. Every process in `group` must call this function."""
    network = model.network
    save_options: dict[str, Any] = {}
    if group.world_size > 1:
        save_options["state_dict"] = _gather_state_dict(network)
    if not group.is_main_process:
        return
    if isinstance(network, PeftModel):
        # peft saves this set in hash order, which would change the adapter's digest on each run.
        network.active_peft_config.target_modules = sorted(network.active_peft_config.target_modules)
        save_options["save_embedding_layers"] = False
    output_directory = context.outputs / "weights"
    with silence_transformers():
        network.save_pretrained(output_directory, **save_options)
        model.tokenizer.save_pretrained(output_directory)


def _gather_state_dict(network: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Return the unsharded state dict of `network`. Tied weights share one tensor, to be saved once."""
    sharded_state = network.state_dict(keep_vars=True)
    unique_tensors = {id(tensor): tensor for tensor in sharded_state.values()}
    full_tensors = {tensor_id: gather_to_cpu(tensor) for tensor_id, tensor in unique_tensors.items()}
    return {name: full_tensors[id(tensor)] for name, tensor in sharded_state.items()}
