"""Calibrates a bridged scheme on decoy keys.

A key and its decoys are identically distributed. In text that is independent of the key, the rank of the
key's score among the decoy scores is therefore uniform.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from watershed.common.tokenizer import Tokens
from watershed.jit import Floats, Ints
from watershed.schemes.bridged import BridgedScheme
from watershed.schemes.substitution import Substitution
from watershed.watermark.detector import Detector, Grams, Scores
from watershed.watermark.key import Key

# If the decoys' scores vary less than this, the z-score is 0.
_MIN_STANDARD_DEVIATION = 1e-9


@dataclass(frozen=True)
class DecoyScores:
    """A bridged scheme's scores of a batch of texts, under the keys and under their decoys."""

    # [texts, keys]
    key_scores: Floats
    # [texts, decoys]
    decoys: Floats
    # The number of tokens in each text: [texts].
    counts: Ints

    @classmethod
    def concatenate(cls, batches: Sequence["DecoyScores"]) -> "DecoyScores":
        """Concatenate `batches` along the text axis."""
        return cls(
            np.concatenate([batch.key_scores for batch in batches]),
            np.concatenate([batch.decoys for batch in batches]),
            np.concatenate([batch.counts for batch in batches]),
        )

    def z(self) -> Floats:
        """Return each score, standardized by the decoys' mean and standard deviation: [texts, keys]."""
        standard_deviation = self.decoys.std(axis=1, ddof=1, keepdims=True)
        deviation = self.key_scores - self.decoys.mean(axis=1, keepdims=True)
        z_scores: Floats = np.divide(
            deviation,
            standard_deviation,
            out=np.zeros_like(deviation),
            where=standard_deviation > _MIN_STANDARD_DEVIATION,
        )
        return z_scores

    def log_p(self) -> Floats:
        """Return the log p-value of each score's rank among the decoys' scores: [texts, keys]."""
        decoy_count = self.decoys.shape[1]
        exceedance_counts = (self.decoys[:, None, :] >= self.key_scores[:, :, None]).sum(axis=2)
        log_p_values: Floats = np.log((1 + exceedance_counts) / (1 + decoy_count))
        return log_p_values

    def pool_texts(self, text_indices: Sequence[int]) -> "DecoyScores":
        """Return the summed scores of the texts at `text_indices`, as the scores of a single text."""
        rows = list(text_indices)
        return DecoyScores(
            self.key_scores[rows].sum(axis=0, keepdims=True),
            self.decoys[rows].sum(axis=0, keepdims=True),
            self.counts[rows].sum(axis=0, keepdims=True),
        )


def score_per_text(
    keys: Sequence[Key], texts: Sequence[str], tokens: Tokens, *, distinct: bool = True
) -> Scores | DecoyScores:
    """Return the scores of `texts` under `keys`, which share a tokenizer and a native or bridged scheme.

    `tokens` is that tokenizer's encoding of `texts`. With `distinct`, a native scheme scores a gram that
    recurs in a text only once.
    """
    scheme = keys[0].scheme
    assert not isinstance(scheme, Substitution)
    if not isinstance(scheme, BridgedScheme):
        return Detector(keys).score_grams(Grams.from_tokens(tokens, scheme.context_width, distinct=distinct))
    key_scores = [scheme.score_texts(key.derive_bridged_key(), texts) for key in keys]
    # All keys share the decoys of the first.
    decoy_scores = [
        scheme.score_texts(keys[0].derive_bridged_key(decoy_number), texts)
        for decoy_number in range(1, scheme.decoys + 1)
    ]
    return DecoyScores(np.array(key_scores).T, np.array(decoy_scores).T, np.diff(tokens.offsets))
