"""The schemes of MarkLLM (Pan et al., 2024), run by MarkLLM's own code if it is installed."""

import json
import math
import sys
import tempfile
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import create_model

from watershed.common.tokenizer import KeyTokenizer
from watershed.errors import WatershedError
from watershed.jit import Floats, Ints
from watershed.schemes.bridged import BridgedKey, BridgedScheme

# Settings that are not scheme parameters: Watershed either sets them itself or does not use them.
_RESERVED_SETTINGS = ("algorithm_name", "hash_key", "threshold", "z_threshold", "sequence_length")


@cache
def _read_default_configs() -> dict[str, dict[str, Any]]:
    """Return MarkLLM's default settings by algorithm name.

    An algorithm without a `hash_key` is omitted, because it has no key that decoys could vary.
    """
    module_spec = find_spec("markllm")
    if module_spec is None or not module_spec.origin:
        return {}
    paths = Path(module_spec.origin).parent.glob("config/*.json")
    configs = {path.stem: json.loads(path.read_bytes()) for path in paths}
    return {name: config for name, config in configs.items() if "hash_key" in config}


def list_algorithms() -> list[str]:
    """Return the names of the installed MarkLLM algorithms that take a key."""
    return list(_read_default_configs())


@cache
def get_scheme_class(algorithm: str) -> type["MarkLLM"]:
    """Return a scheme class whose fields are the parameters of `algorithm`, with MarkLLM's defaults."""
    fields: dict[str, Any] = {
        name: (type(default), default)
        for name, default in _read_default_configs()[algorithm].items()
        if name not in _RESERVED_SETTINGS
    }
    subclass: type[MarkLLM] = create_model(algorithm, __base__=MarkLLM, __module__=__name__, **fields)
    subclass.algorithm = algorithm
    return subclass


class MarkLLM(BridgedScheme):
    """The base class of the schemes that delegate marking and scoring to MarkLLM's `algorithm`."""

    algorithm: ClassVar[str]

    def reweight_candidates(
        self, key: BridgedKey, tokens: Sequence[int], candidates: Ints, probs: Floats
    ) -> Floats:
        import torch

        watermark = _load_watermark(self, key)
        if len(tokens) < getattr(watermark.config, "prefix_length", 0):
            return probs
        input_ids = torch.tensor([tokens], dtype=torch.long)
        vocabulary_probs = torch.zeros(1, watermark.config.vocab_size)
        vocabulary_probs[0, candidates] = torch.tensor(probs, dtype=vocabulary_probs.dtype)
        if hasattr(watermark, "logits_processor"):
            logits = watermark.logits_processor(input_ids, vocabulary_probs.log())
            weights: Floats = logits[0, candidates].double().softmax(0).numpy()
            return weights
        # EXP has no logits processor: it samples the token itself.
        watermark.utils.seed_rng(input_ids[0])
        random_values = torch.rand(vocabulary_probs.shape[1], generator=watermark.utils.rng)
        sampled_token = watermark.utils.exp_sampling(vocabulary_probs, random_values).item()
        if sampled_token not in candidates:
            return probs
        return np.where(candidates == sampled_token, 1.0, 0.0)

    def score_texts(self, key: BridgedKey, texts: Sequence[str]) -> list[float]:
        watermark = _load_watermark(self, key)
        if hasattr(watermark.utils, "calculate_entropy"):
            watermark.config.generation_model = _load_network(key.model)
        token_counts = np.diff(key.tokenizer.encode(texts).offsets)
        return [
            _score_text(watermark, text, token_count)
            for text, token_count in zip(texts, token_counts, strict=True)
        ]


def _score_text(watermark: Any, text: str, token_count: int) -> float:
    """Return the finite score of `text` under `watermark`, or 0 if the text cannot be scored."""
    if token_count <= getattr(watermark.config, "prefix_length", 0):
        return 0.0
    try:
        score = float(watermark.detect_watermark(text)["score"])
    except (ValueError, ZeroDivisionError):  # No token has enough entropy.
        return 0.0
    if not hasattr(watermark.config, "z_threshold"):
        # An algorithm without a z threshold returns a p-value.
        score = -math.log(max(score, sys.float_info.min))
    return score if math.isfinite(score) else 0.0


@lru_cache(maxsize=256)
def _load_watermark(scheme: MarkLLM, key: BridgedKey) -> Any:
    try:
        from markllm.utils.transformers_config import TransformersConfig
        from markllm.watermark.auto_watermark import AutoWatermark

        parameters = scheme.model_dump(exclude={"decoys"})
        config = _read_default_configs()[scheme.algorithm] | parameters | {"hash_key": key.hash_key}
        # MarkLLM's random numbers differ between devices, so a CPU could not detect a mark made on a GPU.
        transformers_config = TransformersConfig(None, _load_tokenizer(key.tokenizer), device="cpu")
        with tempfile.NamedTemporaryFile("w") as config_file:
            json.dump(config, config_file)
            config_file.flush()
            return AutoWatermark.load(scheme.algorithm, config_file.name, transformers_config)
    except (ImportError, OSError) as error:
        raise WatershedError(
            f"MarkLLM cannot load {scheme.algorithm}: {error}. Install the missing dependency."
        ) from error


@lru_cache(maxsize=2)
def _load_tokenizer(tokenizer: KeyTokenizer) -> Any:
    from tokenizers import Tokenizer
    from transformers import PreTrainedTokenizerFast

    return PreTrainedTokenizerFast(tokenizer_object=Tokenizer.from_buffer(tokenizer.data))


@lru_cache(maxsize=1)
def _load_network(name: str) -> Any:
    from transformers import AutoModelForCausalLM

    from watershed.common.model_loading import guard_model_load
    from watershed.contracts.v1.stages_pb2 import ModelRef

    with guard_model_load(ModelRef(name=name)):
        return AutoModelForCausalLM.from_pretrained(
            name, dtype="float32", use_safetensors=True, trust_remote_code=False
        )
