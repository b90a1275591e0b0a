"""Temperature, top-k and top-p, applied on the model's device so that only the candidates reach the host."""

import torch
from torch import Tensor

from watershed.contracts.v1.stages_pb2 import Sampling
from watershed.errors import WatershedError
from watershed.jit import Floats, Ints

_INITIAL_NUCLEUS_SIZE = 256
_BLOCK_SIZE = 32


def truncate_distribution(logits: Tensor, sampling: Sampling) -> tuple[Ints, Floats]:
    """Apply `sampling` to `logits` [rows, vocabulary].

    Return the candidate tokens [rows, n] and their probabilities [rows, n], which are padded with 0.
    """
    vocabulary_size = logits.shape[1]
    temperature = sampling.temperature or 1.0
    top_k = min(sampling.top_k, vocabulary_size) if sampling.temperature else 1
    if top_k:
        top_logits, tokens = _select_top_k(logits, top_k)
        probs = (top_logits.double() / temperature).softmax(-1)
    elif sampling.top_p < 1:
        probs, tokens = _select_nucleus((logits.double() / temperature).softmax(-1), sampling.top_p)
    else:
        probs = (logits.double() / temperature).softmax(-1)
        tokens = torch.arange(vocabulary_size).expand(logits.shape)
    if probs.isnan().any():
        raise WatershedError(
            "The model's token probabilities contain NaN. If the model is fine-tuned, lower the learning "
            "rate."
        )
    if sampling.top_p < 1:
        in_nucleus = probs.cumsum(-1) - probs < sampling.top_p
        width = int(in_nucleus.sum(-1).max())
        tokens = tokens[:, :width]
        probs = (probs * in_nucleus)[:, :width]
        probs = probs / probs.sum(-1, keepdim=True)
    return tokens.cpu().numpy(), probs.cpu().numpy()


def _select_top_k(logits: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return the same result as `logits.topk(k)`, using a faster blockwise search.

    The `k` largest logits lie within the `k` blocks with the largest maxima, or in the remainder after the
    blocks. Block i holds the tokens i, i + block_count, i + 2 x block_count, and so on.
    """
    row_count, vocabulary_size = logits.shape
    block_count = vocabulary_size // _BLOCK_SIZE
    if block_count < 4 * k:
        return logits.topk(k)
    remainder_start = block_count * _BLOCK_SIZE
    block_maxima = logits[:, :remainder_start].unflatten(1, (_BLOCK_SIZE, block_count)).amax(1)
    top_blocks = block_maxima.topk(k, sorted=False).indices
    all_tokens = torch.arange(vocabulary_size, device=logits.device)
    block_tokens = (top_blocks[:, :, None] + all_tokens[:remainder_start:block_count]).flatten(1)
    tokens = torch.cat([block_tokens, all_tokens[remainder_start:].expand(row_count, -1)], 1)
    top_logits, columns = logits.gather(1, tokens).topk(k)
    return top_logits, tokens.gather(1, columns)


def _select_nucleus(probs: Tensor, top_p: float) -> tuple[Tensor, Tensor]:
    """Return the top-k `probs` and their tokens, for a k at which every row sums to at least `top_p`.

    The search starts with a small k, because the nucleus is usually much smaller than the vocabulary.
    """
    vocabulary_size = probs.shape[1]
    candidate_count = _INITIAL_NUCLEUS_SIZE
    while True:
        top_probs, tokens = probs.topk(min(candidate_count, vocabulary_size))
        if candidate_count >= vocabulary_size or top_probs.sum(-1).min() >= top_p:
            return top_probs, tokens
        candidate_count *= 8
