"""Generates text with Watershed's engine and with its peers, from the same requests."""

import sys
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec, module_from_spec

import torch
import transformers

from tests.support.inputs import SMALL_CHAT_MODEL, load_key_tokenizer, make_keys
from watershed.benchmark.spec.marking import DEFAULT_INSTRUCTION, MarkSampling
from watershed.contracts.v1.stages_pb2 import ModelRef, Sampling
from watershed.engine.decoder import decode
from watershed.engine.device import get_default_device
from watershed.engine.model import LanguageModel, get_shared_model
from watershed.engine.requests import SamplingRequest, compute_rewrite_token_limit
from watershed.watermark.embedding import Draft
from watershed.watermark.key import Key

SAMPLING = MarkSampling().model_dump()
NO_TOKEN_LIMIT = 1 << 30
TRANSFORMERS_WATERMARKS = {
    "kgw": transformers.WatermarkingConfig(greenlist_ratio=0.25, bias=2.0),
    "synthid": transformers.SynthIDTextWatermarkingConfig(ngram_len=5, keys=list(range(30))),
}
# TextSeal's watermark type and context width for each scheme.
TEXTSEAL_WATERMARKS = {"kgw": ("greenlist", 1), "synthid": ("synthid", 4), "gumbel": ("gumbelmax", 4)}
_PAGE_SIZE = 32

# A prompt's token IDs, and its maximum number of new tokens. A list of requests is sorted longest first.
Request = tuple[list[int], int]


def load_small_model(precision: str = "float32") -> LanguageModel:
    """Return `SMALL_CHAT_MODEL` in Watershed's engine, at `precision`."""
    return get_shared_model(ModelRef(name=SMALL_CHAT_MODEL, precision=precision))


@cache
def load_chat_tokenizer() -> transformers.PreTrainedTokenizerBase:
    """Return the transformers tokenizer of `SMALL_CHAT_MODEL`."""
    return transformers.AutoTokenizer.from_pretrained(SMALL_CHAT_MODEL)


@cache
def get_benchmark_key(scheme: str) -> Key:
    """Return a fixed key of `scheme` for `SMALL_CHAT_MODEL`."""
    return make_keys(1, scheme, load_key_tokenizer(SMALL_CHAT_MODEL))[0]


def make_rewrite_requests(
    texts: Sequence[str], max_new_tokens: int = NO_TOKEN_LIMIT, instruction: str = DEFAULT_INSTRUCTION
) -> list[Request]:
    """Return a request to rewrite each of `texts` under `instruction`, in at most `max_new_tokens` tokens."""
    # Only the tokenizer is loaded, so that a peer's process does not load Watershed's model.
    tokenizer = load_chat_tokenizer()
    texts = sorted(texts, key=len, reverse=True)
    system_message = {"role": "system", "content": instruction}
    chats = [[system_message, {"role": "user", "content": text}] for text in texts]
    prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True)["input_ids"]
    limits = [
        min(compute_rewrite_token_limit(len(ids)), max_new_tokens) for ids in tokenizer(texts)["input_ids"]
    ]
    return list(zip(prompts, limits, strict=True))


def generate_drafts(model: LanguageModel, requests: Sequence[Request], key: Key | None) -> list[Draft]:
    """Return one draft from `model` for each of `requests`, marked with `key` unless it is None."""
    jobs = [SamplingRequest(prompt, limit, [seed], key) for seed, (prompt, limit) in enumerate(requests)]
    list(decode(model, deque(jobs), Sampling(**SAMPLING)))
    return [job.get_finished_drafts()[0] for job in jobs]


def run_watershed(model: LanguageModel, requests: Sequence[Request], key: Key | None) -> int:
    """Run `requests` on `model` under `key`, and return the number of generated tokens."""
    return sum(len(draft.tokens) for draft in generate_drafts(model, requests, key))


def stub_textseal_packages() -> None:
    """Register TextSeal's two packages without running their `__init__.py`, which downloads unused data."""
    for name in ("textseal", "textseal.posthoc"):
        sys.modules.setdefault(name, module_from_spec(find_spec(name)))


@dataclass(frozen=True)
class PeerGenerators:
    """The peers' generators for one network. Each `run_` method returns the number of generated tokens."""

    network: transformers.PreTrainedModel
    tokenizer: transformers.PreTrainedTokenizerBase

    @classmethod
    def load(cls) -> "PeerGenerators":
        """Load `SMALL_CHAT_MODEL` with transformers, in float32."""
        network = transformers.AutoModelForCausalLM.from_pretrained(SMALL_CHAT_MODEL, dtype=torch.float32)
        return cls(network.to(get_default_device()), load_chat_tokenizer())

    def run_generate(self, requests: Sequence[Request], batch_size: int, scheme: str = "") -> int:
        """Run `requests` through transformers' `generate` in batches of `batch_size`, marked with `scheme`.

        This is its best case: the requests are sorted by length, and each row stops at its own limit.
        """
        torch.manual_seed(0)
        token_count = 0
        for start in range(0, len(requests), batch_size):
            token_count += self._generate_batch(requests[start : start + batch_size], scheme)
        return token_count

    def _generate_batch(self, requests: Sequence[Request], scheme: str) -> int:
        prompts, limits = zip(*requests, strict=True)
        inputs = self.tokenizer.pad({"input_ids": list(prompts)}, padding_side="left", return_tensors="pt")
        prompt_length = inputs["input_ids"].shape[1]
        device = self.network.device
        row_limits = torch.tensor(limits, device=device)
        output_ids = self.network.generate(
            **inputs.to(device),
            do_sample=True,
            max_new_tokens=max(limits),
            stopping_criteria=[lambda ids, _, **__: ids.shape[1] - prompt_length >= row_limits],
            watermarking_config=TRANSFORMERS_WATERMARKS.get(scheme),
            **SAMPLING,
        )
        special_ids = torch.tensor([self.tokenizer.eos_token_id, self.tokenizer.pad_token_id], device=device)
        is_special = torch.isin(output_ids[:, prompt_length:], special_ids)
        return int((~is_special).sum())

    def run_continuous_batching(self, requests: Sequence[Request]) -> int:
        """Run `requests` through transformers' continuous batching, which does not support watermarks."""
        eos_id = self.tokenizer.eos_token_id
        generation_config = transformers.GenerationConfig(
            do_sample=True, eos_token_id=eos_id, pad_token_id=eos_id, **SAMPLING
        )
        cache_options = {}
        if self.network.device.type == "cpu":
            # On a CPU, the default cache size fills the memory and is far slower.
            page_count = sum((len(prompt) + limit) // _PAGE_SIZE + 2 for prompt, limit in requests)
            cache_options = {"page_size": _PAGE_SIZE, "num_blocks": 2 * page_count, "max_batch_tokens": 256}
        batching_config = transformers.ContinuousBatchingConfig(seed=0, **cache_options)
        with self.network.continuous_batching_context_manager(
            generation_config, continuous_batching_config=batching_config
        ) as manager:
            for prompt, limit in requests:
                manager.add_request(prompt, max_new_tokens=limit)
            results = [manager.get_result(timeout=3600) for _ in requests]
        return sum(token != eos_id for result in results for token in result.generated_tokens)

    def run_textseal(self, requests: Sequence[Request], scheme: str) -> int:
        """Run `requests` through TextSeal as one batch, marked with `scheme`."""
        stub_textseal_packages()
        from textseal.common.watermark.core import WatermarkConfig
        from textseal.posthoc.generator import build_generator

        torch.manual_seed(0)
        watermark_type, context_width = TEXTSEAL_WATERMARKS[scheme]
        config = WatermarkConfig(ngram=context_width, watermark_type=watermark_type, gamma=0.25)
        generator = build_generator(self.network, self.tokenizer, config)
        # With the default pad ID, TextSeal treats an end-of-turn token in a prompt as padding.
        generator.pad_id = self.tokenizer.unk_token_id
        prompts, limits = zip(*requests, strict=True)
        prompt_texts = self.tokenizer.batch_decode(list(prompts))
        texts = generator.generate(prompt_texts, max(limits), SAMPLING["temperature"], SAMPLING["top_p"])
        return sum(len(ids) for ids in self.tokenizer(texts)["input_ids"])
