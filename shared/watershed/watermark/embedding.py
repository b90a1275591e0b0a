"""Embeds the watermark in the choice of each next token. Only the candidate tokens are hashed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from watershed.hashing import hash_candidates
from watershed.jit import Floats, Ints
from watershed.schemes.base import Scheme
from watershed.schemes.substitution import Substitution
from watershed.watermark.key import Key


@dataclass(eq=False)
class Draft:
    """A text that is being generated. Its contexts exclude the prompt, which is unavailable at detection."""

    # None for an unmarked text.
    key: Key | None = None
    tokens: list[int] = field(default_factory=list)
    # The other drafts of this passage that start with the same tokens as this one.
    duplicates: list["Draft"] = field(default_factory=list)
    # Whether the model ended the text. False for a draft that was truncated at the token limit.
    ended: bool = False
    _seen_contexts: set[tuple[int, ...]] = field(default_factory=set)

    def fork_with_token(self, token: int) -> "Draft":
        """Return an independent draft with the same key and tokens, extended by `token`."""
        return Draft(self.key, [*self.tokens, token], _seen_contexts=set(self._seen_contexts))

    def advance_context(self, scheme: Scheme) -> tuple[int, ...] | None:
        """Return the context under which `scheme` marks the next token, or None to leave it unmarked.

        Call it once per token, because it records the context as seen.
        """
        length = len(self.tokens)
        if length < scheme.context_width:
            return None
        context = tuple(self.tokens[length - scheme.context_width :])
        if scheme.skips_repeated_contexts:
            if context in self._seen_contexts:
                return None
            self._seen_contexts.add(context)
        if scheme.deterministic and self.duplicates:
            # A deterministic scheme would reproduce the duplicate, so tokens are unmarked until they diverge.
            self.duplicates = [draft for draft in self.duplicates if draft.tokens[:length] == self.tokens]
            if self.duplicates:
                return None
        return context


def apply_watermark(drafts: Sequence[Draft], candidates: Ints, probs: Floats) -> Floats:
    """Return the watermarked sampling weights of the next token of each of `drafts`.

    `candidates` has token ids and `probs` their probabilities. Both, and the result, have the shape
    [drafts, candidates]. The row of an unmarked token keeps its probabilities.
    """
    weights = probs.copy()
    entries_by_scheme = defaultdict(list)
    for row, draft in enumerate(drafts):
        key = draft.key
        if key is None:
            continue
        assert not isinstance(key.scheme, Substitution)
        if not isinstance(key.scheme, Scheme):
            weights[row] = key.scheme.reweight_candidates(
                key.derive_bridged_key(), draft.tokens, candidates[row], probs[row]
            )
            continue
        context = draft.advance_context(key.scheme)
        if context is not None:
            entries_by_scheme[key.scheme].append((row, key.siphash_key, context))
    for scheme, entries in entries_by_scheme.items():
        rows, siphash_keys, contexts = map(list, zip(*entries, strict=True))
        hashes = hash_candidates(np.array(siphash_keys), np.array(contexts, np.int64), candidates[rows])
        weights[rows] = scheme.reweight(probs[rows], hashes)
    return weights


def sample_candidates(candidates: Ints, weights: Floats, uniforms: Floats) -> list[int]:
    """Sample one token from each row of `candidates` [rows, candidates], by inverse transform sampling.

    `weights` has the same shape, and need not be normalized. `uniforms` [rows] has values in [0, 1).
    """
    cumulative_weights = weights.cumsum(axis=1)
    thresholds = uniforms[:, None] * cumulative_weights[:, -1:]
    columns = (cumulative_weights <= thresholds).sum(axis=1)
    tokens: list[int] = candidates[np.arange(len(columns)), columns].tolist()
    return tokens
