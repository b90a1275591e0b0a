"""An owner of canaries, and toy suspects that answer questions about them."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import watershed
from tests.support import toy
from tests.support.toy_server import Model
from watershed.canaries.answers import QUESTION_CONTROLS
from watershed.canaries.generation import load_templates
from watershed.commands.canary import Canaries
from watershed.schemes.kgw import KGW
from watershed.watermark.key import Key, derive_benchmark_secret
from watershed.watermark.key_file import write_keys

_ANSWER_BY_CONTROL = {
    prompt: f" {control.values[0]}."
    for control in QUESTION_CONTROLS
    for prompt in (control.question, control.prefix)
}


@dataclass(frozen=True)
class CanaryOwner:
    """The key file and the ledger of an owner."""

    key: Path
    ledger: Path

    def write_canaries(self, name: str = "canaries.jsonl", **options: Any) -> Canaries:
        """Run `watershed.canary` with `options`, to the path `name` beside the ledger."""
        return watershed.canary(self.key, self.ledger, self.ledger.with_name(name), **options)

    def read_texts(self, name: str = "canaries.jsonl") -> list[str]:
        """Return the texts in the file `name` beside the ledger."""
        return [json.loads(line)["text"] for line in self.ledger.with_name(name).read_text().splitlines()]


def make_canary_owner(directory: Path, name: str = "Elm", seed: int = 0) -> CanaryOwner:
    """Create the key of the owner `name` from `seed` in `directory`. Its ledger does not exist yet."""
    key = Key(name, derive_benchmark_secret(seed, name), "kgw", KGW(), "toy", toy.TOKENIZER)
    (key_file,) = write_keys([key], directory / "keys")
    return CanaryOwner(key_file, directory / f"{name}.ledger")


def parse_query(prompt: str) -> tuple[str, list[str]]:
    """Return the entity name and the possible values of the fact that `prompt` asks for, or ("", [])."""
    for kind in load_templates().kinds:
        for attribute in kind.attributes:
            for template in (attribute.question, attribute.prefix):
                match = re.match(re.escape(template).replace(r"\$name", r"(\w+)"), prompt)
                if match:
                    return match[1], attribute.values
    return "", []


def add_public_facts(model: Model) -> Model:
    """Return `model`, extended to answer every control of the canary test correctly."""
    return lambda prompt: _ANSWER_BY_CONTROL.get(prompt) or model(prompt)


def make_fact_learner(texts: Sequence[str], other_model: Model = lambda _: " Hello.") -> Model:
    """Return a model that answers with the value that `texts` mention most often beside the entity's name.

    With no mention, it gives the first value. `other_model` answers the prompts that are not about a canary.
    """

    def answer_query(prompt: str) -> str:
        name, values = parse_query(prompt)
        if not name:
            return other_model(prompt)
        counts = Counter(word for text in texts if name in text for word in re.findall(r"\w+", text))
        return f" It is {max(values, key=lambda value: counts[value] + counts[value + 's'])}."

    return add_public_facts(answer_query)
