"""The training loop: AdamW with a linear warm-up and a cosine decay."""

import logging
import math
from functools import partial
from itertools import islice

import torch
from transformers import get_cosine_schedule_with_warmup

from watershed.contracts.v1.tables_pb2 import TrainingStep
from watershed.engine.model import LanguageModel
from watershed.errors import WatershedError
from watershed.execution.stage import StageContext
from watershed_services.trainer.checkpoint import restore_checkpoint, save_checkpoint
from watershed_services.trainer.distributed.process_group import ProcessGroup
from watershed_services.trainer.objectives import Objective, StepFunction, StepResult

_WARMUP_FRACTION = 0.03
_MAX_GRADIENT_NORM = 1.0

log = logging.getLogger(__name__)


def run_training_loop(
    model: LanguageModel, objective: Objective, group: ProcessGroup, context: StageContext
) -> list[TrainingStep]:
    """Minimize `objective` over the trainable weights of `model`, and return a record of every step.

    Every process in `group` must call this function. It resumes from `context.checkpoint` if that exists,
    and saves it whenever it is due.
    """
    weights = [weight for weight in model.network.parameters() if weight.requires_grad]
    parameter_group = {"params": weights, "initial_lr": objective.learning_rate}
    optimizer = torch.optim.AdamW([parameter_group], objective.learning_rate, weight_decay=0.0, fused=True)

    checkpoint = context.checkpoint
    completed_steps = []
    if checkpoint and checkpoint.path.exists():
        completed_steps = restore_checkpoint(checkpoint.path, optimizer, group)
    if completed_steps:
        log.info("Resuming after step %d", len(completed_steps))

    # This rounds down, because the first warm-up step has a learning rate of 0 and a short run has few steps.
    warmup_step_count = int(_WARMUP_FRACTION * objective.step_count)
    scheduler = get_cosine_schedule_with_warmup(
        optimizer, warmup_step_count, objective.step_count, last_epoch=len(completed_steps) - 1
    )

    remaining_steps = islice(enumerate(objective.steps, start=1), len(completed_steps), None)
    for step_number, step_function in remaining_steps:
        compute_gradients = partial(_compute_gradients, optimizer, step_function)
        # One rank of several cannot retry a step alone after it runs out of memory.
        result = model.retry_on_oom(compute_gradients) if group.world_size == 1 else compute_gradients()
        if not math.isfinite(result.loss):
            raise WatershedError(
                f"The loss is not finite at step {step_number}, got {result.loss}. Decrease the learning "
                "rate."
            )
        torch.nn.utils.clip_grad_norm_(weights, _MAX_GRADIENT_NORM, foreach=True)
        optimizer.step()
        scheduler.step()
        completed_steps.append(TrainingStep(step=step_number, loss=result.loss, tokens=result.token_count))
        if checkpoint and step_number < objective.step_count and group.all_reduce_any(checkpoint.is_due()):
            save_checkpoint(checkpoint.path, optimizer, completed_steps, group)
            checkpoint.save()
        context.progress(step_number / objective.step_count)
    return completed_steps


def _compute_gradients(optimizer: torch.optim.Optimizer, step_function: StepFunction) -> StepResult:
    """Clear the gradients, including those of an attempt that ran out of memory, and call `step_function`."""
    optimizer.zero_grad()
    return step_function()
