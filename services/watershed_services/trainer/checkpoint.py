"""Saves and restores, in one safetensors file, all the state that a training run needs to resume exactly."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from watershed.contracts.v1.tables_pb2 import TrainingStep
from watershed_services.trainer.distributed.process_group import ProcessGroup, gather_to_cpu, shard_like

_ADAM_MOMENT_NAMES = ("exp_avg", "exp_avg_sq")


def save_checkpoint(
    path: Path, optimizer: torch.optim.Optimizer, completed_steps: Sequence[TrainingStep], group: ProcessGroup
) -> None:
    """Write the weights and state of `optimizer`, `completed_steps` and each rank's RNG state to `path`.

    Every process in `group` must call this function. Only rank 0 writes the file.
    """
    step_rows = [(step.loss, step.tokens) for step in completed_steps]
    tensors = {
        "steps": torch.tensor(step_rows, dtype=torch.float64),
        "random": _gather_rng_states(group),
    }
    for index, weight in enumerate(optimizer.param_groups[0]["params"]):
        for name, tensor in {"weight": weight, **optimizer.state[weight]}.items():
            full_tensor = gather_to_cpu(tensor)
            if group.is_main_process:
                tensors[f"{name} {index}"] = full_tensor
    if group.is_main_process:
        save_file(tensors, path)


@torch.no_grad()
def restore_checkpoint(
    path: Path, optimizer: torch.optim.Optimizer, group: ProcessGroup
) -> list[TrainingStep]:
    """Load `path` into `optimizer`, its weights and the RNG of this rank of `group`.

    Return the steps that were completed before the checkpoint was saved.
    """
    tensors = load_file(path)
    for index, weight in enumerate(optimizer.param_groups[0]["params"]):
        weight.copy_(shard_like(weight, tensors[f"weight {index}"]))
        if f"step {index}" in tensors:
            state = {"step": tensors[f"step {index}"].to(weight.device, copy=True)}
            for name in _ADAM_MOMENT_NAMES:
                state[name] = shard_like(weight, tensors[f"{name} {index}"])
            optimizer.state[weight] = state
    _get_rng_module().set_rng_state(tensors["random"][group.rank].clone())
    return [
        TrainingStep(step=step_number, loss=loss, tokens=int(token_count))
        for step_number, (loss, token_count) in enumerate(tensors["steps"].tolist(), start=1)
    ]


def _gather_rng_states(group: ProcessGroup) -> torch.Tensor:
    """Return the RNG state of every rank in `group`, with shape [ranks, state size]."""
    local_state = _get_rng_module().get_rng_state()
    states = torch.zeros(group.world_size, len(local_state), dtype=local_state.dtype)
    states[group.rank] = local_state
    return gather_to_cpu(group.all_reduce_sum(states))


def _get_rng_module() -> Any:
    """Return the torch module whose random number generator is used for dropout on the training device."""
    return torch.cuda if torch.cuda.is_available() else torch
