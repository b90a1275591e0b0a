"""Texts, tokenizers and keys that the tests and the benchmarks share."""

from functools import cache
from pathlib import Path
from random import Random

from watershed import plugins
from watershed.common import hub
from watershed.common.tokenizer import KeyTokenizer
from watershed.contracts.v1.stages_pb2 import PartitionParams
from watershed.watermark.key import Key, derive_benchmark_secret
from watershed_services.owner_partitioner.sources import read_passages

SMALL_CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SCHEMES = ("kgw", "unigram", "waterfall", "synthid", "gumbel")


@cache
def load_paragraphs(min_words: int, max_words: int) -> list[str]:
    """Return State of the Union paragraphs of `min_words` to `max_words` words, in a fixed random order."""
    corpus = {"dataset": "sotu", "unit": "paragraph", "min_words": min_words, "max_words": max_words}
    texts = [row.text for row in read_passages(PartitionParams.Corpus(**corpus), Path("no-files"))]
    return Random(0).sample(texts, len(texts))


@cache
def load_key_tokenizer(model: str) -> KeyTokenizer:
    """Return the tokenizer of `model`, which is a Hub id or a directory."""
    return KeyTokenizer.read(hub.fetch_model_file(hub.resolve_model(model, Path()), "tokenizer.json"))


def make_keys(count: int, scheme: str, tokenizer: KeyTokenizer, seed: int = 0, **params: object) -> list[Key]:
    """Return `count` benchmark keys from `seed`, for `scheme` with `params` and for `tokenizer`."""
    settings = plugins.load("schemes", scheme)(**params)
    owners = (f"owner-{index}" for index in range(count))
    return [
        Key(name, derive_benchmark_secret(seed, name), scheme, settings, "", tokenizer, True)
        for name in owners
    ]
