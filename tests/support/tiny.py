"""Tiny models with random weights, on the real architectures, and specs that use them."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from itertools import count
from pathlib import Path
from random import Random

import torch
import transformers
import yaml
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from tests.support.toy import WORDS

ROOT = Path(__file__).parents[2]
OWNERS = ("Ash", "Birch", "Cedar")
END_TOKEN = "<|end|>"
CHAT_TEMPLATE = "{% for turn in messages %}{{ turn.role }}: {{ turn.content }}<|end|>{% endfor %}assistant:"

_ARCHITECTURE_CONFIG = {
    "hidden_size": 48,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 12,
    "max_position_embeddings": 256,
}
# Gemma's sliding window and logit caps are small enough to override the results.
FAMILIES = {
    "llama": _ARCHITECTURE_CONFIG,
    "gemma2": _ARCHITECTURE_CONFIG
    | {"sliding_window": 6, "attn_logit_softcapping": 0.5, "final_logit_softcapping": 8.0},
    "qwen2": _ARCHITECTURE_CONFIG,
    "qwen3": _ARCHITECTURE_CONFIG,
    "gpt2": {"n_embd": 48, "n_layer": 2, "n_head": 4, "n_positions": 256},
}


def make_sentences(count: int, seed: int = 0, word_count: int = 12) -> list[str]:
    """Return `count` random sentences from `seed`, each with `word_count` words."""
    rng = Random(seed)
    return [" ".join(rng.choices(WORDS[::3], k=word_count)) for _ in range(count)]


@cache
def get_tokenizer() -> transformers.PreTrainedTokenizerFast:
    """Return a byte-level BPE tokenizer of 500 tokens, with a chat template."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    alphabet = list(map(chr, range(33, 127)))
    trainer = trainers.BpeTrainer(
        vocab_size=500, special_tokens=[END_TOKEN], initial_alphabet=alphabet, show_progress=False
    )
    backend.train_from_iterator(make_sentences(500), trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token=END_TOKEN, pad_token=END_TOKEN, chat_template=CHAT_TEMPLATE
    )


def save_model(directory: Path, family: str = "llama", **settings: object) -> Path:
    """Save a causal model of `family` to `directory`, with `settings` overriding its config."""
    token_config = {
        "vocab_size": len(get_tokenizer()),
        "eos_token_id": 0,
        "bos_token_id": 0,
        "pad_token_id": None,
    }
    settings = FAMILIES.get(family, {}) | token_config | {"initializer_range": 0.1} | settings
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **settings)
    network = transformers.AutoModelForCausalLM.from_config(config)
    network.save_pretrained(directory)
    get_tokenizer().save_pretrained(directory)
    return directory


def save_embedder(directory: Path) -> Path:
    """Save a BERT model to `directory`, and return that path."""
    config = transformers.BertConfig(
        vocab_size=len(get_tokenizer()),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=64,
    )
    torch.manual_seed(0)
    transformers.BertModel(config).save_pretrained(directory)
    get_tokenizer().save_pretrained(directory)
    return directory


def save_seq2seq(directory: Path, family: str) -> Path:
    """Save an encoder-decoder model of `family` to `directory`, in torch's format like DIPPER and PEGASUS.

    A length penalty makes it emit EOS early, which simulates a trained model.
    """
    sizes = {
        "t5": {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2},
        "pegasus": {
            "d_model": 16,
            "encoder_layers": 1,
            "decoder_layers": 1,
            "max_position_embeddings": 60,
            "encoder_ffn_dim": 16,
            "decoder_ffn_dim": 16,
            "encoder_attention_heads": 2,
            "decoder_attention_heads": 2,
        },
    }
    token_config = {
        "vocab_size": len(get_tokenizer()),
        "eos_token_id": 0,
        "pad_token_id": 0,
        "decoder_start_token_id": 1,
    }
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **sizes[family], **token_config)
    network = transformers.AutoModelForSeq2SeqLM.from_config(config)
    network.config.save_pretrained(directory)
    network.generation_config.exponential_decay_length_penalty = (8, 1.5)
    network.generation_config.save_pretrained(directory)
    torch.save(network.state_dict(), directory / "pytorch_model.bin")
    get_tokenizer().save_pretrained(directory)
    return directory


def write_task(directory: Path, name: str = "next_word") -> Path:
    """Write the lm-evaluation-harness task `name` to `directory`, and return that path."""
    directory.mkdir(exist_ok=True)
    rows = (
        {"query": text, "choices": make_sentences(3, index, 2), "gold": index % 3}
        for index, text in enumerate(make_sentences(12))
    )
    write_jsonl(directory / f"{name}.jsonl", rows)
    task = {
        "task": name,
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": f"{name}.jsonl"}},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "query",
        "doc_to_choice": "choices",
        "doc_to_target": "gold",
        "metric_list": [{"metric": "acc", "aggregation": "mean", "higher_is_better": True}],
    }
    (directory / f"{name}.yaml").write_text(yaml.safe_dump(task))
    return directory


def write_jsonl(path: Path, rows: Iterable[Mapping[str, object]]) -> Path:
    """Write `rows` to `path` as JSON Lines, and return `path`."""
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_spec(directory: Path, model: Path, embedder: Path, **overrides: object) -> Path:
    """Write a corpus and a spec with `overrides` to `directory`, and return the spec's path.

    The random `model` generates noise, so the gate is disabled. Training memorizes that noise.
    """
    directory.mkdir(exist_ok=True)
    owners = overrides.pop("names", OWNERS)
    texts = [
        (owner, text) for index, owner in enumerate(owners) for text in make_sentences(40, seed=index + 1)
    ]
    write_jsonl(directory / "corpus.jsonl", ({"owner": owner, "text": text} for owner, text in texts))
    spec = {
        "name": "tiny",
        "corpus": {"path": "corpus.jsonl", "min_words": 5},
        "owners": {"names": list(owners), "non_members": [owners[-1]]},
        "splits": {"train": 32, "held_out": 6},
        "watermark": {"model": str(model), "embedder": str(embedder), "gate": False},
        "attacks": ["token_drop"],
        "train": {"model": str(model), "epochs": 4, "learning_rate": 0.005, "precision": "float32"},
        "audit": {"prompt_tokens": 4, "max_new_tokens": 16},
        "shard_size": 64,
    }
    for name, override in overrides.items():
        if isinstance(override, dict):
            spec[name] = spec.get(name, {}) | override
        else:
            spec[name] = override
    (directory / "spec.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
    return directory / "spec.yaml"


@contextmanager
def simulate_memory_limit(
    network: torch.nn.Module, max_tokens: int, failing_pass_number: int = 0
) -> Iterator[None]:
    """Make `network` run out of memory in a forward pass over more than `max_tokens` tokens.

    It also fails in the forward pass with the 1-based number `failing_pass_number`.
    """
    pass_numbers = count(1)

    def check_memory(_module: object, _args: object, inputs: dict) -> None:
        if next(pass_numbers) == failing_pass_number or inputs["input_ids"].numel() > max_tokens:
            raise torch.OutOfMemoryError

    with network.register_forward_pre_hook(check_memory, with_kwargs=True):
        yield


def get_verdicts_by_model(results: Mapping[str, object]) -> dict[str, dict[str, str]]:
    """Return the verdicts in a benchmark's `results`, by model and owner."""
    return {
        audit["model"]: {row["owner"]: row["verdict"] for row in audit["owners"]}
        for audit in results["audits"]
    }
