"""Natural language inference: the probability that one text entails another."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers

from watershed.common.hub import get_hub_revision
from watershed.common.model_loading import guard_model_load, suppress_warning_logs
from watershed.contracts.v1.stages_pb2 import ModelRef
from watershed.engine.device import disable_cudnn_attention, get_default_device
from watershed.engine.model_cache import get_or_load_model
from watershed.errors import WatershedError

_BATCH_SIZE = 8
_MAX_TOKENS = 512


class EntailmentClassifier:
    """The sequence classification `model`, which must have the label "entailment"."""

    def __init__(self, model: ModelRef) -> None:
        revision = get_hub_revision(model)
        with guard_model_load(model):
            self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(
                model.name, revision=revision, trust_remote_code=False
            )
            self._network: Any = transformers.AutoModelForSequenceClassification.from_pretrained(
                model.name,
                revision=revision,
                dtype=torch.float32,
                use_safetensors=True,
                trust_remote_code=False,
            ).to(get_default_device())
        label_indices = {label.lower(): index for index, label in self._network.config.id2label.items()}
        if "entailment" not in label_indices:
            raise WatershedError(
                f"The model {model.name!r} has no label 'entailment', got {sorted(label_indices)}. Pass a "
                "natural language inference model to --entailment-model."
            )
        self._entailment_index = label_indices["entailment"]
        self.size_bytes: int = self._network.get_memory_footprint()

    @torch.inference_mode()
    def compute_probabilities(self, premises: Sequence[str], hypotheses: Sequence[str]) -> list[float]:
        """Return the probability that each of `premises` entails the corresponding one of `hypotheses`.

        It is 0 for a pair that exceeds the model's context, because the model cannot read all of it.
        """
        probabilities = []
        for start in range(0, len(premises), _BATCH_SIZE):
            rows = slice(start, start + _BATCH_SIZE)
            with suppress_warning_logs(), disable_cudnn_attention():
                inputs = self._tokenizer(
                    list(premises[rows]),
                    list(hypotheses[rows]),
                    padding=True,
                    truncation=True,
                    max_length=_MAX_TOKENS,
                    return_tensors="pt",
                ).to(self._network.device)
                logits = self._network(**inputs).logits
            fits_context = inputs["attention_mask"].sum(1) < _MAX_TOKENS
            probabilities += (logits.softmax(-1)[:, self._entailment_index] * fits_context).tolist()
        return probabilities


def get_shared_entailment_classifier(model: ModelRef) -> EntailmentClassifier:
    """Return the cached classifier for `model`."""
    return get_or_load_model(
        ("entailment", model.revision or model.name), lambda: EntailmentClassifier(model)
    )
