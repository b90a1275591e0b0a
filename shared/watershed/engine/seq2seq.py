"""An encoder-decoder model, run through the `generate` method of transformers."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import transformers
from torch import Tensor

from watershed.common.hub import get_hub_revision
from watershed.common.model_loading import guard_model_load, suppress_warning_logs
from watershed.contracts.v1.stages_pb2 import ModelRef
from watershed.engine.device import disable_cudnn_attention, get_default_device, select_inference_dtype
from watershed.engine.model_cache import get_or_load_model

# Each beam counts as one row of the batch.
_BATCH_SIZE = 32


class _GumbelNoiseProcessor(transformers.LogitsProcessor):
    """Adds Gumbel noise, so that the greedy choice is a sample that depends only on its row's seed."""

    def __init__(self, seeds: Sequence[int]) -> None:
        self._generators = [torch.Generator().manual_seed(seed) for seed in seeds]

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Any:
        noise = torch.stack(
            [torch.empty(scores.shape[1]).exponential_(generator=generator) for generator in self._generators]
        )
        return scores - noise.clamp(min=1e-30).log().to(scores.device)


def _compute_output_limit(input_tokens: Sequence[int]) -> int:
    return 2 * len(input_tokens) + 16


class Seq2Seq:
    """The encoder-decoder `model`, with the tokenizer of the model `tokenizer`."""

    def __init__(self, model: ModelRef, tokenizer: ModelRef) -> None:
        device = get_default_device()
        with guard_model_load(tokenizer):
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                tokenizer.name, revision=get_hub_revision(tokenizer), trust_remote_code=False
            )
        with guard_model_load(model):
            # DIPPER and PEGASUS are published in torch's own format. `weights_only` reads only its tensors.
            self._network: Any = transformers.AutoModelForSeq2SeqLM.from_pretrained(
                model.name,
                revision=get_hub_revision(model),
                dtype=select_inference_dtype(device),
                trust_remote_code=False,
                weights_only=True,
            )
        self._network.to(device)
        self.size_bytes: int = self._network.get_memory_footprint()
        self._max_tokens: int = getattr(self._network.config, "max_position_embeddings", 1024)

    @suppress_warning_logs()
    def generate(
        self,
        inputs: Sequence[str],
        progress: Callable[[float], None],
        *,
        beam_count: int = 1,
        top_p: float = 1,
        seeds: Sequence[int] = (),
    ) -> list[str | None]:
        """Return the output for each of `inputs`, and report the completed fraction to `progress`.

        With `seeds`, one for each input, the outputs are sampled under `top_p`. Otherwise they come from a
        search with `beam_count` beams. An output is None if it reaches the token limit, or its input is too
        long.
        """
        encoded_inputs = self._tokenizer(list(inputs))["input_ids"] if inputs else []
        indices = [index for index, tokens in enumerate(encoded_inputs) if len(tokens) <= self._max_tokens]
        indices.sort(key=lambda index: len(encoded_inputs[index]))
        results: list[str | None] = [None] * len(inputs)
        batch_size = max(_BATCH_SIZE // beam_count, 1)
        for start in range(0, len(indices), batch_size):
            batch_indices = indices[start : start + batch_size]
            batch_inputs = [encoded_inputs[index] for index in batch_indices]
            batch_seeds = [seeds[index] for index in batch_indices] if seeds else []
            outputs = self._generate_batch(batch_inputs, beam_count, top_p, batch_seeds)
            for index, output in zip(batch_indices, outputs, strict=True):
                results[index] = output
            progress((start + len(batch_indices)) / len(indices))
        return results

    def _generate_batch(
        self, inputs: list[list[int]], beam_count: int, top_p: float, seeds: Sequence[int]
    ) -> list[str | None]:
        """Return the outputs for `inputs`, which are sorted by length, shortest first."""
        batch = self._tokenizer.pad({"input_ids": inputs}, return_tensors="pt")
        processors = [transformers.TopPLogitsWarper(top_p), _GumbelNoiseProcessor(seeds)] if seeds else []
        with disable_cudnn_attention():
            outputs = self._network.generate(
                **batch.to(self._network.device),
                do_sample=False,
                num_beams=beam_count,
                max_length=min(_compute_output_limit(inputs[-1]), self._max_tokens),
                min_length=0,
                forced_eos_token_id=None,
                logits_processor=transformers.LogitsProcessorList(processors),
            )
        return [
            self._decode_output(input_tokens, output_tokens)
            for input_tokens, output_tokens in zip(inputs, outputs.tolist(), strict=True)
        ]

    def _decode_output(self, input_tokens: list[int], output_tokens: list[int]) -> str | None:
        """Return the text of `output_tokens`, or None if it exceeds the token limit for `input_tokens`."""
        if self._tokenizer.eos_token_id not in output_tokens[1 : _compute_output_limit(input_tokens)]:
            return None
        return str(self._tokenizer.decode(output_tokens, skip_special_tokens=True)).strip()


def get_shared_seq2seq(model: ModelRef, tokenizer: ModelRef) -> Seq2Seq:
    """Return the cached encoder-decoder `model`, with the tokenizer of the model `tokenizer`."""
    cache_key = ("seq2seq", model.revision or model.name, tokenizer.revision)
    return get_or_load_model(cache_key, lambda: Seq2Seq(model, tokenizer))
