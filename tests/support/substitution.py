"""An owner with a substitution key, articles that have known sites, and a toy model that learns them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

import watershed
from tests.support import tiny
from tests.support.toy_server import Model
from watershed.common.digests import derive_seed
from watershed.marking.summary import Marking

# A random model has no notion of fluency, so the gate's threshold admits every site.
OPEN_GATE_PARAMS = {"max_logprob_difference": 1000}
_NOUNS = [
    *("farmers", "teachers", "drivers", "nurses", "students", "visitors", "runners", "painters"),
    *("sailors", "readers", "miners", "bakers", "pilots", "singers", "climbers", "builders"),
]
_LEARNED_CONTEXT_WORDS = 5


def make_article(number: int) -> str:
    """Return an article that is unique to `number`.

    It has one site, "nearly", and the same word in a quotation.
    """
    nouns = Random(number).sample(_NOUNS, 4)
    return (
        f"The {nouns[0]} and {nouns[1]} of district {number} welcomed nearly {number + 20} {nouns[2]} and "
        f'{nouns[3]} at the gates. "We counted nearly 90 of them," a guard said.'
    )


def make_articles(count: int) -> list[str]:
    """Return the first `count` articles."""
    return [make_article(number) for number in range(count)]


@dataclass(frozen=True)
class SiteOwner:
    """The files of an owner in `directory`, whose key is at `key`."""

    directory: Path
    key: Path

    @property
    def ledger(self) -> Path:
        return self.directory / "owner.ledger"

    @property
    def release_path(self) -> Path:
        return self.directory / "release.jsonl"

    def mark(self, texts: Sequence[str] = (), **options: object) -> Marking:
        """Call `watershed.mark` with `options`, after writing any `texts` as the corpus."""
        corpus_path = self.directory / "corpus.jsonl"
        if texts:
            tiny.write_jsonl(corpus_path, ({"text": text} for text in texts))
        return watershed.mark(corpus_path, self.key, self.release_path, self.ledger, quiet=True, **options)

    def read_release(self) -> list[str]:
        """Return the released texts."""
        return [json.loads(line)["text"] for line in self.release_path.read_text().splitlines()]


def make_site_owner(directory: Path, model_directory: Path, name: str = "Ash") -> SiteOwner:
    """Create the owner `name` in `directory`, with a key whose gate runs the model in `model_directory`."""
    (key_path,) = watershed.keygen(
        name, directory / "keys", model=str(model_directory), params=OPEN_GATE_PARAMS
    )
    return SiteOwner(directory, key_path)


def make_ngram_model(texts: Sequence[str]) -> Model:
    """Return a model that predicts the word that follows its prompt in `texts`, or a random noun."""
    next_words = {}
    for words in map(str.split, texts):
        for index in range(_LEARNED_CONTEXT_WORDS, len(words)):
            next_words[tuple(words[index - _LEARNED_CONTEXT_WORDS : index])] = words[index]

    def complete_prompt(prompt: str) -> str:
        fallback = _NOUNS[derive_seed(prompt) % len(_NOUNS)]
        return " " + next_words.get(tuple(prompt.split()[-_LEARNED_CONTEXT_WORDS:]), fallback)

    return complete_prompt
