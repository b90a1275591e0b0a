"""Loads two corpora of 20 owners each: speeches for development, and news for the reported results."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from random import Random

from tests.support.inputs import SMALL_CHAT_MODEL, load_key_tokenizer, make_keys
from watershed.contracts.v1.stages_pb2 import PartitionParams
from watershed.contracts.v1.tables_pb2 import Passage
from watershed.watermark.key import Key
from watershed_services.owner_partitioner.sources import read_passages

OWNER_COUNT = 20
CORPUS_NAMES = ("news", "news-50", "speeches")
_PASSAGE_OPTIONS = {"unit": "sentences", "min_words": 25, "max_words": 45}
_MEAN_PASSAGE_WORDS = 35


@dataclass(frozen=True)
class _CorpusConfig:
    corpus_params: PartitionParams.Corpus
    input_directory: Path
    # Assigns each passage to a source. Only the `source_count` largest sources supply owners.
    source_params: PartitionParams.Owners
    source_count: int
    # The number of released passages of each owner.
    passages_per_owner: int
    # Seeds the keys and the coins.
    seed: int
    scheme: str = "kgw"


_CONFIGS = {
    "speeches": _CorpusConfig(
        corpus_params=PartitionParams.Corpus(dataset="sotu", **_PASSAGE_OPTIONS),
        input_directory=Path("no-files"),
        source_params=PartitionParams.Owners(by="column", column="owner"),
        source_count=OWNER_COUNT,
        passages_per_owner=50,
        seed=100,
    ),
    "news": _CorpusConfig(
        corpus_params=PartitionParams.Corpus(text_column="text", **_PASSAGE_OPTIONS),
        input_directory=Path("data"),
        source_params=PartitionParams.Owners(by="domain", column="article_source_link"),
        source_count=5,
        passages_per_owner=100,
        seed=1,
    ),
}


@dataclass(frozen=True, eq=False)
class Corpus:
    """The owners' keys and passages, and the background text that dilutes them in training."""

    name: str
    seed: int
    keys: list[Key]
    # The passages that are marked and released, grouped by owner.
    train: list[Passage]
    # An equal number of unreleased passages of the same owners.
    held_out: list[Passage]
    background: list[Passage]

    def select_first_passages(self, count: int) -> list[Passage]:
        """Return the first `count` passages of each owner in `train`."""
        owner_size = len(self.train) // OWNER_COUNT
        return [row for index, row in enumerate(self.train) if index % owner_size < count]


def _pop_passages(source: list[Passage], count: int, owner: str) -> list[Passage]:
    """Remove the last `count` passages from `source`, and return them in order, assigned to `owner`."""
    rows = [source.pop() for _ in range(count)]
    return [Passage(id=row.id, owner=owner, text=row.text) for row in reversed(rows)]


@cache
def load_corpus(name: str) -> Corpus:
    """Load the corpus `name`, one of `CORPUS_NAMES`, with keys of a rewriting scheme.

    "news-50" has only the first 50 passages of each owner of "news", which halves the time to mark it.
    """
    if name == "news-50":
        news = load_corpus("news")
        return replace(news, name=name, train=news.select_first_passages(50))
    return _build_corpus(name, _CONFIGS[name])


def load_substitution_corpus(word_count: int) -> Corpus:
    """Load the news corpus with substitution keys, and with about `word_count` words to release."""
    passages_per_owner = math.ceil(word_count / (OWNER_COUNT * _MEAN_PASSAGE_WORDS))
    config = replace(_CONFIGS["news"], passages_per_owner=passages_per_owner, scheme="substitution")
    return _build_corpus(f"substitution-{word_count}", config)


def _build_corpus(name: str, config: _CorpusConfig) -> Corpus:
    """Return the corpus `name` under `config`.

    An owner's passages are consecutive in one source. A large source supplies several owners.
    """
    passages = read_passages(config.corpus_params, config.input_directory, config.source_params)
    passages_by_id = {passage.id: passage for passage in passages}
    passages_by_source = defaultdict(list)
    for passage in passages_by_id.values():
        passages_by_source[passage.owner].append(passage)
    sources = sorted(passages_by_source.values(), key=len)[::-1][: config.source_count]

    keys = make_keys(OWNER_COUNT, config.scheme, load_key_tokenizer(SMALL_CHAT_MODEL), config.seed)
    train = []
    held_out = []
    for index, key in enumerate(keys):
        source = sources[index % len(sources)]
        train += _pop_passages(source, config.passages_per_owner, key.owner)
        held_out += _pop_passages(source, config.passages_per_owner, key.owner)

    background = [Passage(id=row.id, text=row.text) for rows in passages_by_source.values() for row in rows]
    Random(config.seed).shuffle(background)
    return Corpus(name, config.seed, keys, train, held_out, background)
