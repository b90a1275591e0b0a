"""The training objectives: language modelling and unlearning."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, count, islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from watershed.contracts.v1.stages_pb2 import TrainParams
from watershed.engine.logprobs import TokenSequences
from watershed.engine.model import LanguageModel
from watershed.unlearner import Unlearner
from watershed_services.trainer.distributed.process_group import ProcessGroup


class StepResult(NamedTuple):
    """The loss of one step, and the number of tokens that it predicted."""

    loss: float
    token_count: int


# Adds the gradients of one step to those of the model.
StepFunction = Callable[[], StepResult]
# Maps the indices of a micro-batch's texts, and their summed log-probabilities [texts], to a scalar loss.
_LossFunction = Callable[[Sequence[int], Tensor], Tensor]


@dataclass(frozen=True)
class Objective:
    """The `step_count` steps of a training run, with its peak learning rate."""

    step_count: int
    learning_rate: float
    steps: Iterator[StepFunction]


def accumulate_gradients(
    model: LanguageModel, group: ProcessGroup, batch: TokenSequences, compute_loss: _LossFunction
) -> float:
    """Backpropagate `compute_loss` through `model` for each micro-batch of `batch`.

    Return the loss summed over all micro-batches and all processes in `group`.
    """
    total_loss = torch.zeros((), device=model.device)
    for indices, text_logprobs in group.forward_micro_batches(model, batch):
        loss = compute_loss(indices, text_logprobs)
        (loss * group.world_size).backward()  # FSDP averages the gradients over the processes.
        total_loss += loss.detach()
    return group.all_reduce_sum(total_loss).item()


def accumulate_cross_entropy_gradients(
    model: LanguageModel, group: ProcessGroup, batch: TokenSequences, loss_weight: float = 1
) -> StepResult:
    """Add to `model` the gradients of `loss_weight` times the mean cross-entropy of the tokens in `batch`."""
    token_count = _count_predicted_tokens(batch)

    def compute_loss(indices: Sequence[int], text_logprobs: Tensor) -> Tensor:
        return -loss_weight * text_logprobs.sum() / token_count

    return StepResult(accumulate_gradients(model, group, batch, compute_loss), token_count)


def build_fine_tuning_objective(
    model: LanguageModel, group: ProcessGroup, texts: TokenSequences, params: TrainParams
) -> Objective:
    """Return the objective that trains `model` on `texts` for `params.epochs` shuffled epochs."""
    model.network.train()
    step_count = params.epochs * math.ceil(len(texts) / params.batch_size)
    steps = (
        partial(accumulate_cross_entropy_gradients, model, group, batch)
        for batch in _iterate_epoch_batches(texts, params)
    )
    return Objective(step_count, params.learning_rate, steps)


def build_unlearning_objective(
    model: LanguageModel,
    group: ProcessGroup,
    forget_texts: TokenSequences,
    retain_texts: TokenSequences,
    unlearner: Unlearner,
    seed: int,
) -> Objective:
    """Return the objective with which `unlearner` makes `model` forget `forget_texts`.

    Each step adds the cross-entropy on a batch of `retain_texts`, weighted by `unlearner.retain_weight`.
    `seed` determines the order of the batches.
    """
    # With dropout, a text's log-probability would differ from its reference before any step.
    model.network.eval()
    if unlearner.needs_reference:
        # These are all computed before the first step, so that no frozen copy of the model stays in memory.
        reference_logprobs = _compute_text_logprobs(model, group, forget_texts)
    else:
        reference_logprobs = torch.zeros(len(forget_texts), device=model.device)

    def run_step(forget_indices: list[int], retain_indices: list[int]) -> StepResult:
        forget_batch = [forget_texts[index] for index in forget_indices]
        forget_result = _accumulate_forget_gradients(
            model, group, forget_batch, reference_logprobs[forget_indices], unlearner
        )
        if not unlearner.retain_weight:
            return forget_result
        retain_batch = [retain_texts[index] for index in retain_indices]
        retain_result = accumulate_cross_entropy_gradients(
            model, group, retain_batch, unlearner.retain_weight
        )
        return StepResult(
            loss=forget_result.loss + retain_result.loss,
            token_count=forget_result.token_count + retain_result.token_count,
        )

    forget_batches = _iterate_index_batches(len(forget_texts), unlearner, np.random.default_rng([seed, 0]))
    retain_batches = _iterate_index_batches(len(retain_texts), unlearner, np.random.default_rng([seed, 1]))
    steps = (
        partial(run_step, forget_indices, retain_indices)
        for forget_indices, retain_indices in zip(forget_batches, retain_batches, strict=True)
    )
    return Objective(unlearner.steps, unlearner.learning_rate, steps)


def _accumulate_forget_gradients(
    model: LanguageModel,
    group: ProcessGroup,
    batch: TokenSequences,
    reference_logprobs: Tensor,
    unlearner: Unlearner,
) -> StepResult:
    """Add to `model` the gradients of the mean of `unlearner.forget_losses` over the texts in `batch`."""
    token_count = _count_predicted_tokens(batch)
    mean_token_count = token_count / len(batch)

    def compute_loss(indices: Sequence[int], text_logprobs: Tensor) -> Tensor:
        losses = unlearner.forget_losses(text_logprobs, reference_logprobs[list(indices)], mean_token_count)
        return losses.sum() / len(batch)

    return StepResult(accumulate_gradients(model, group, batch, compute_loss), token_count)


def _compute_text_logprobs(model: LanguageModel, group: ProcessGroup, texts: TokenSequences) -> Tensor:
    """Return the summed log-probability of each of `texts`, with shape [texts] and no gradient."""
    all_logprobs = torch.zeros(len(texts), device=model.device)
    with torch.no_grad():
        for indices, text_logprobs in group.forward_micro_batches(model, texts):
            all_logprobs[list(indices)] = text_logprobs
    return group.all_reduce_sum(all_logprobs)


def _count_predicted_tokens(batch: TokenSequences) -> int:
    return sum(len(token_ids) - 1 for token_ids in batch)


def _iterate_epoch_batches(texts: TokenSequences, params: TrainParams) -> Iterator[TokenSequences]:
    """Yield batches of `texts`, reshuffled for each epoch. The last batch of an epoch may be smaller."""
    rng = np.random.default_rng(params.seed)
    for _ in range(params.epochs):
        permutation = rng.permutation(len(texts))
        for start in range(0, len(texts), params.batch_size):
            yield [texts[index] for index in permutation[start : start + params.batch_size]]


def _iterate_index_batches(
    text_count: int, unlearner: Unlearner, rng: np.random.Generator
) -> Iterator[list[int]]:
    """Yield a full batch of indices below `text_count` for each step, from consecutive permutations."""
    indices = chain.from_iterable(rng.permutation(text_count).tolist() for _ in count())
    for _ in range(unlearner.steps):
        yield list(islice(indices, unlearner.batch_size))
