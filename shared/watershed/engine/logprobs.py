"""Log-probabilities of given texts, for scoring and for training, computed with no padding."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from os.path import commonprefix
from typing import Any, TypeVar

import torch
from torch import Tensor

from watershed.engine.attention import PackedBatch, Span
from watershed.engine.kv_cache import KVCache
from watershed.engine.model import LanguageModel

_MAX_PACK_TOKENS = {"cpu": 1024, "cuda": 4096}
# This many rows of logits fit the processor's cache.
_MOMENTS_BATCH_SIZE = 32
_MIN_LOGPROB = -1e4

TokenSequences = Sequence[Sequence[int]]
# A prompt's index, its most likely next tokens, and their log-probabilities.
_TopTokens = tuple[int, list[int], list[float]]
_Result = TypeVar("_Result")


def split_into_windows(tokens: Sequence[int], size: int) -> list[Sequence[int]]:
    """Split `tokens` into windows of at most `size` tokens.

    The windows overlap by one token, so that every token but the first is predicted exactly once.
    """
    return [tokens[start : start + size] for start in range(0, len(tokens) - 1, size - 1)]


def pack_sequences(model: LanguageModel, sequences: Iterable[Sequence[int]]) -> Iterator[TokenSequences]:
    """Yield `sequences` in order, grouped into packs that each fill one forward pass of `model`."""
    pack: list[Sequence[int]] = []
    token_count = 0
    for sequence in sequences:
        if (
            pack
            and token_count + len(sequence) > _MAX_PACK_TOKENS[model.device.type] // model.batch_size_divisor
        ):
            yield pack
            pack = []
            token_count = 0
        pack.append(sequence)
        token_count += len(sequence)
    if pack:
        yield pack


def _build_inputs(model: LanguageModel, pack: TokenSequences) -> tuple[list[int], PackedBatch, Tensor]:
    """Return the input tokens, layout and targets that predict all but the first token of each sequence."""
    inputs = [token for sequence in pack for token in sequence[:-1]]
    batch = PackedBatch(model.device, [Span(len(sequence) - 1) for sequence in pack])
    targets = torch.tensor([token for sequence in pack for token in sequence[1:]], device=model.device)
    return inputs, batch, targets


def compute_packed_logprobs(model: LanguageModel, pack: TokenSequences) -> Tensor:
    """Return the log-probabilities [tokens] under `model` of all but the first token of each sequence.

    The sequences in `pack` share one forward pass. The result is differentiable, for training.
    """
    inputs, batch, targets = _build_inputs(model, pack)
    logits = model.compute_logits(inputs, batch, range(len(inputs)))
    return _compute_target_logprobs(logits, targets)


def _compute_target_logprobs(logits: Tensor, targets: Tensor) -> Tensor:
    return -torch.nn.functional.cross_entropy(logits, targets, reduction="none")


def _compute_moments(logits: Tensor, targets: Tensor) -> Tensor:
    """Return [rows, 3]: the target's log-probability, and the mean and variance of the log-probability."""
    moments = []
    chunks = zip(logits.split(_MOMENTS_BATCH_SIZE), targets.split(_MOMENTS_BATCH_SIZE), strict=True)
    for chunk_logits, chunk_targets in chunks:
        # An impossible token has probability 0, and 0 x -inf would be NaN.
        log_probs = chunk_logits.log_softmax(-1).clamp_(min=_MIN_LOGPROB)
        probs = log_probs.exp()
        target_log_probs = log_probs.gather(1, chunk_targets[:, None])[:, 0]
        mean = torch.linalg.vecdot(probs, log_probs)
        variance = torch.linalg.vecdot(probs, log_probs.sub_(mean[:, None]).square_())
        moments.append(torch.stack([target_log_probs, mean, variance], 1))
    return torch.cat(moments)


def _map_packs(
    model: LanguageModel,
    sequences: TokenSequences,
    process_pack: Callable[[TokenSequences, int], Iterable[_Result]],
) -> Iterator[_Result]:
    """Yield the results of `process_pack(pack, first_index)` for each pack of `sequences`.

    `first_index` is the index of the pack's first sequence. An out-of-memory error shrinks the pack.
    """

    @torch.inference_mode()
    def process_next_pack(first_index: int) -> tuple[int, list[_Result]]:
        remaining_sequences = (sequences[index] for index in range(first_index, len(sequences)))
        pack = next(pack_sequences(model, remaining_sequences))
        return first_index + len(pack), list(process_pack(pack, first_index))

    next_index = 0
    while next_index < len(sequences):
        next_index, results = model.retry_on_oom(partial(process_next_pack, next_index))
        yield from results


def _score_tokens(
    model: LanguageModel, texts: Sequence[str], compute_scores: Callable[[Tensor, Tensor], Tensor]
) -> Iterator[list[Any]]:
    """Yield for each of `texts` the `compute_scores(logits, targets)` of every token but the first.

    A text that exceeds the context of `model` is scored in windows.
    """

    def score_pack(pack: TokenSequences, _first_index: int) -> list[Any]:
        inputs, batch, targets = _build_inputs(model, pack)
        logit_slices = model.iter_logit_slices(inputs, batch, range(len(inputs)))
        return torch.cat([compute_scores(logits, targets[rows]) for rows, logits in logit_slices]).tolist()

    encoded_texts = model.encode(texts)
    sequences = [
        window for tokens in encoded_texts for window in split_into_windows(tokens, model.max_tokens)
    ]
    scores = _map_packs(model, sequences, score_pack)
    for tokens in encoded_texts:
        yield [next(scores) for _ in tokens[1:]]


def compute_token_logprobs(model: LanguageModel, texts: Sequence[str]) -> Iterator[list[float]]:
    """Yield for each of `texts` the log-probability under `model` of every token but the first."""
    return _score_tokens(model, texts, _compute_target_logprobs)


def compute_token_moments(model: LanguageModel, texts: Sequence[str]) -> Iterator[list[list[float]]]:
    """Yield for each of `texts` a [log-probability, mean, variance] for every token but the first.

    The mean and variance are those of the log-probability of a token that `model` samples at that position.
    """
    return _score_tokens(model, texts, _compute_moments)


def compute_branch_logprobs(
    model: LanguageModel, text_pairs: Sequence[tuple[str, str]]
) -> Iterator[tuple[list[float], list[float]]]:
    """Yield for each of `text_pairs` the log-probabilities of both texts' tokens after their common prefix.

    The prefix passes through `model` once. Each text must have at least two tokens and fit the context.
    """
    first_sequences = model.encode([first for first, _ in text_pairs])
    second_sequences = model.encode([second for _, second in text_pairs])
    token_pairs = list(zip(first_sequences, second_sequences, strict=True))
    prefix_lengths = [max(len(commonprefix([first[:-1], second[:-1]])), 1) for first, second in token_pairs]  # noqa: RUF071

    def score_pack(pack: TokenSequences, first_index: int) -> Iterator[tuple[list[float], list[float]]]:
        inputs: list[int] = []
        spans = []
        output_indices: list[int] = []
        branches = []
        for index in range(first_index, first_index + len(pack)):
            prefix_length = prefix_lengths[index]
            # Spans attend in order, so the second text finds the first one's prefix in the only cache slot.
            for tokens, start in zip(token_pairs[index], (0, prefix_length - 1), strict=True):
                spans.append(Span(len(tokens) - 1 - start, start, slot=0))
                inputs += tokens[start:-1]
                branches.append(tokens[prefix_length:])
                output_indices += range(len(inputs) - len(branches[-1]), len(inputs))
        kv_cache = KVCache(1, max(span.start + span.length for span in spans), prefix_length=0)
        batch = PackedBatch(model.device, spans, kv_cache=kv_cache)
        targets = torch.tensor(list(chain(*branches)), device=model.device)
        logit_slices = model.iter_logit_slices(inputs, batch, output_indices)
        logprobs = torch.cat(
            [_compute_target_logprobs(logits, targets[rows]) for rows, logits in logit_slices]
        )
        branch_logprobs = [values.tolist() for values in logprobs.split(list(map(len, branches)))]
        return zip(branch_logprobs[::2], branch_logprobs[1::2], strict=True)

    sequences = [
        first + second[length:] for (first, second), length in zip(token_pairs, prefix_lengths, strict=True)
    ]
    return _map_packs(model, sequences, score_pack)


def _group_by_prefix(prompts: TokenSequences) -> list[list[int]]:
    """Group the indices of `prompts` so that each prompt is a prefix of the next one in its group."""
    groups: list[list[int]] = []
    previous_prompt: Sequence[int] | None = None
    for index in sorted(range(len(prompts)), key=lambda index: tuple(prompts[index])):
        prompt = prompts[index]
        if previous_prompt is None or previous_prompt != prompt[: len(previous_prompt)]:
            groups.append([])
        groups[-1].append(index)
        previous_prompt = prompt
    return groups


def predict_top_tokens(model: LanguageModel, prompts: TokenSequences, count: int) -> Iterator[_TopTokens]:
    """Yield for each of `prompts` its index, its `count` most likely next tokens and their log-probabilities.

    A prompt that is a prefix of another shares that prompt's forward pass through `model`.
    """
    groups = _group_by_prefix(prompts)

    def predict_pack(pack: TokenSequences, first_index: int) -> Iterator[_TopTokens]:
        prompt_indices = []
        output_indices = []
        offset = 0
        for group_index, sequence in enumerate(pack, first_index):
            for prompt_index in groups[group_index]:
                prompt_indices.append(prompt_index)
                output_indices.append(offset + len(prompts[prompt_index]) - 1)
            offset += len(sequence)
        batch = PackedBatch(model.device, [Span(len(sequence)) for sequence in pack])
        for rows, logits in model.iter_logit_slices(list(chain(*pack)), batch, output_indices):
            top = logits.log_softmax(-1).topk(count)
            yield from zip(prompt_indices[rows], top.indices.tolist(), top.values.tolist(), strict=True)

    longest_prompts = [prompts[group[-1]] for group in groups]
    return _map_packs(model, longest_prompts, predict_pack)
