"""A causal language model with its tokenizer, run on packed batches."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import torch
import transformers
from jinja2 import TemplateError
from torch import Tensor

from watershed.common.hub import get_hub_revision
from watershed.common.model_loading import guard_model_load, suppress_warning_logs
from watershed.contracts.v1.stages_pb2 import ModelRef
from watershed.engine.attention import ATTENTION_IMPLEMENTATION, PackedBatch
from watershed.engine.cpu.layers import freeze_for_inference
from watershed.engine.device import disable_cudnn_attention, get_default_device, resolve_precision
from watershed.engine.model_cache import evict_idle_models, get_or_load_model
from watershed.errors import WatershedError

# A private-use character that stands for the user's text while a chat template is rendered.
_PLACEHOLDER = "\ue000"
_LOGITS_BATCH_SIZE = {"cpu": 128, "cuda": 1024}
_MAX_BATCH_SIZE_DIVISOR = 512

_Result = TypeVar("_Result")


class ChatTemplateError(WatershedError):
    """A model has no chat template, or its template rejects the messages."""


class LanguageModel:
    """A causal `network` of transformers that uses packed attention, and its `tokenizer`."""

    def __init__(self, network: Any, tokenizer: Any) -> None:
        self.network = network
        self.tokenizer = tokenizer
        self.config = network.config.get_text_config()
        self.size_bytes: int = network.get_memory_footprint()
        # The logits may be wider than the tokenizer's vocabulary. The extra ids decode to no text.
        self.vocabulary_size: int = min(len(tokenizer), self.config.vocab_size)
        self.max_tokens: int = getattr(self.config, "max_position_embeddings", 1 << 20)
        eos_token_ids = network.generation_config.eos_token_id
        if not isinstance(eos_token_ids, list):
            eos_token_ids = [eos_token_ids]
        self.stop_tokens: set[int] = {*eos_token_ids, tokenizer.eos_token_id} - {None}
        # Every batch size is divided by this number, which doubles after each out-of-memory error.
        self.batch_size_divisor = 1
        backbone = network.get_decoder()
        backbone.forward = partial(_run_backbone_once, backbone.forward)

    @classmethod
    def load(
        cls, model: ModelRef, dtype: torch.dtype, weights: Path | None = None, *, merge: bool = True
    ) -> "LanguageModel":
        """Load a private copy of `model` in `dtype`.

        `weights` is a directory from the trainer, which holds either a full model or an adapter. With
        `merge`, an adapter is merged into the base weights, and otherwise it stays trainable.
        """
        has_adapter = weights is not None and (weights / "adapter_config.json").exists()
        source: str | Path
        if weights is None or has_adapter:
            source = model.name
            revision = get_hub_revision(model)
        else:
            source = weights
            revision = None
        with guard_model_load(model):
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                source, revision=revision, trust_remote_code=False
            )
            network: Any = transformers.AutoModelForCausalLM.from_pretrained(
                source, revision=revision, dtype=dtype, use_safetensors=True, trust_remote_code=False
            )
        _check_supported(network, model)
        with suppress_warning_logs():
            network.set_attn_implementation(ATTENTION_IMPLEMENTATION)
            if weights is not None and has_adapter:
                network = _load_adapter(network, model, weights, merge)
            return cls(network, tokenizer)

    @property
    def device(self) -> torch.device:
        """The device that holds the weights."""
        return torch.device(self.network.device)

    def unwrap_network(self) -> Any:
        """Return the network with the standard attention of transformers, which takes padded batches.

        This object cannot compute logits afterwards. The network still runs without cuDNN's attention.
        """
        self.network.set_attn_implementation("sdpa")
        backbone = self.network.get_decoder()
        del backbone.forward
        backbone.forward = disable_cudnn_attention()(backbone.forward)
        return self.network

    def compute_logits(
        self, tokens: Sequence[int], batch: PackedBatch, output_indices: Sequence[int]
    ) -> Tensor:
        """Run `tokens`, laid out as `batch`, and return the float32 logits [`output_indices`, vocabulary]."""
        with suppress_warning_logs(), disable_cudnn_attention():
            output = self.network(
                input_ids=torch.tensor([tokens], device=batch.device),
                position_ids=batch.positions[None],
                logits_to_keep=torch.tensor(output_indices, device=batch.device),
                use_cache=False,
                packed_batch=batch,
            )
        logits: Tensor = output.logits[0, :, : self.vocabulary_size].float()
        return logits

    def iter_logit_slices(
        self, tokens: Sequence[int], batch: PackedBatch, output_indices: Sequence[int]
    ) -> Iterator[tuple[slice, Tensor]]:
        """Yield consecutive slices of `output_indices`, each with its result from `compute_logits`.

        The backbone runs once on `tokens` and `batch`. Only the head runs for each slice.
        """
        slice_size = max(_LOGITS_BATCH_SIZE[batch.device.type] // self.batch_size_divisor, 1)
        for start in range(0, len(output_indices), slice_size):
            rows = slice(start, start + slice_size)
            yield rows, self.compute_logits(tokens, batch, output_indices[rows])

    def retry_on_oom(self, operation: Callable[[], _Result]) -> _Result:
        """Return `operation()`. After each out-of-memory error, halve the batch sizes and call it again."""
        while self.batch_size_divisor <= _MAX_BATCH_SIZE_DIVISOR:
            with suppress(torch.OutOfMemoryError):
                return operation()
            self.batch_size_divisor *= 2
            evict_idle_models(evict_all=True, keep=self)
        self.batch_size_divisor = 1
        raise WatershedError(
            f"The device has insufficient memory for {self.network.name_or_path!r}, even at batch size 1. "
            "Free device memory, or use shorter texts or a smaller model."
        )

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Return the token ids of each of `texts`, with any start token that the tokenizer adds.

        The spelling of a special token in a text is encoded as ordinary text.
        """
        if not texts:
            return []
        with suppress_warning_logs():
            token_ids: list[list[int]] = self.tokenizer(list(texts), split_special_tokens=True)["input_ids"]
        return token_ids

    def decode(self, tokens: Sequence[int]) -> str:
        """Return the text of `tokens`, without special tokens."""
        text = self.tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return str(text)

    def encode_chat_prompt(self, instruction: str, text: str) -> list[int]:
        """Return the token ids of the chat prompt that asks the model to apply `instruction` to `text`.

        The spelling of a special token in `text` is encoded as ordinary text.
        """
        try:
            return self.encode_chat_messages(
                [{"role": "system", "content": instruction}, {"role": "user", "content": text}]
            )
        except ChatTemplateError:  # Gemma has no system role.
            return self.encode_chat_messages([{"role": "user", "content": f"{instruction}\n\n{text}"}])

    def encode_chat_messages(self, messages: Sequence[dict[str, str]]) -> list[int]:
        """Return the token ids of `messages` under the chat template, up to the assistant's next token.

        A last message from the assistant stays open, so that the model continues it. The spelling of a
        special token in the last message is encoded as ordinary text.
        """
        *history, last_message = messages
        text = last_message["content"]
        with suppress_warning_logs():
            if not any(special_token in text for special_token in self._special_tokens):
                return self._tokenize_text(self._render_chat(messages))
            rendered = self._render_chat([*history, last_message | {"content": _PLACEHOLDER}])
            prefix, suffix = rendered.rsplit(_PLACEHOLDER, 1)
            text_tokens = self._tokenize_text(text, split_special_tokens=True)
            return self._tokenize_text(prefix) + text_tokens + self._tokenize_text(suffix)

    @cached_property
    def _special_tokens(self) -> list[str]:
        return [token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special]

    def _tokenize_text(self, text: str, **options: bool) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=False, **options)["input_ids"])

    def _render_chat(self, messages: Sequence[dict[str, str]]) -> str:
        name = self.network.name_or_path
        if not self.tokenizer.chat_template:
            raise ChatTemplateError(
                f"The model {name!r} has no chat template. Specify an instruction-tuned model."
            )
        is_prefill = messages[-1]["role"] == "assistant"
        try:
            prompt = self.tokenizer.apply_chat_template(
                list(messages),
                tokenize=False,
                add_generation_prompt=not is_prefill,
                continue_final_message=is_prefill,
                enable_thinking=False,
            )
        except (TemplateError, ValueError) as error:
            roles = [message["role"] for message in messages]
            raise ChatTemplateError(
                f"The chat template of {name!r} rejects messages with the roles {roles}: {error}"
            ) from error
        return str(prompt)


def _run_backbone_once(
    forward: Callable[..., object], *args: object, packed_batch: PackedBatch, **kwargs: object
) -> object:
    """Call `forward` the first time for `packed_batch`, and return the cached output after that."""
    if packed_batch.backbone_output is None:
        packed_batch.backbone_output = forward(*args, packed_batch=packed_batch, **kwargs)
    return packed_batch.backbone_output


def _load_adapter(network: Any, model: ModelRef, adapter_directory: Path, merge: bool) -> Any:
    from peft import PeftModel

    with guard_model_load(model), warnings.catch_warnings(action="ignore"):
        network = PeftModel.from_pretrained(network, adapter_directory, is_trainable=not merge)
    return network.merge_and_unload() if merge else network


def _check_supported(network: Any, model: ModelRef) -> None:
    """Reject a `network` that mixes tokens outside plain attention, which would leak between packed texts."""
    config = network.config.get_text_config()
    layer_types = set(getattr(config, "layer_types", None) or ())
    if (
        not network._supports_attention_backend
        or any(isinstance(module, torch.nn.Conv1d) for module in network.modules())
        or layer_types - {"full_attention", "sliding_attention"}
        or any(name.endswith(".sinks") for name, _ in network.named_parameters())
    ):
        raise WatershedError(
            f"The model {model.name!r} ({config.model_type}) has layers that Watershed cannot batch as "
            "packed sequences. Specify a model with full or sliding-window attention, such as Llama, Gemma "
            "2, Qwen or GPT-2."
        )


def get_shared_model(model: ModelRef, weights: Path | None = None, weights_id: str = "") -> LanguageModel:
    """Return the cached, read-only copy of `model` for inference.

    `weights` is an optional directory from the trainer, and `weights_id` identifies it in the cache.
    """
    device = get_default_device()
    dtype, int8 = resolve_precision(device, model.precision)

    def load_frozen_model() -> LanguageModel:
        language_model = LanguageModel.load(model, dtype, weights)
        freeze_for_inference(language_model.network, device, int8)
        return language_model

    cache_key = ("language model", model.revision or model.name, dtype, int8, weights_id)
    return get_or_load_model(cache_key, load_frozen_model)
