"""Token drop, from "Watershed: A Unified Benchmark for End-to-End Data Provenance Evaluation"."""

import re
from collections.abc import Sequence

import numpy as np
from pydantic import Field

from watershed.attack import Attack, Tools

_WORD_PATTERN = re.compile(r"\S+\s*")


class TokenDrop(Attack):
    """Deletes the fraction `rate` of the words at random.

    It deletes words, not tokens, because an attacker does not know the key's tokenizer.
    """

    rate: float = Field(0.1, gt=0, lt=1)

    def apply(self, texts: Sequence[str], seeds: Sequence[int], tools: Tools) -> list[str]:
        return [self._drop_words(text, seed) for text, seed in zip(texts, seeds, strict=True)]

    def _drop_words(self, text: str, seed: int) -> str:
        words = _WORD_PATTERN.findall(text)
        # At least one word remains, because an empty text would score as a removed watermark.
        max_drop_count = max(len(words) - 1, 0)
        drop_count = min(round(self.rate * len(words)), max_drop_count)
        rng = np.random.default_rng(seed)
        dropped_indices = set(rng.choice(len(words), drop_count, replace=False).tolist())
        return "".join(word for index, word in enumerate(words) if index not in dropped_indices).rstrip()
