"""The keyed hash that every scheme uses: SipHash-2-4 (Aumasson and Bernstein, 2012) of a gram.

A gram is a public 56-bit digest of (context, token). Seven bytes are one SipHash block, so a hash costs
the same at any context width. Statistical tests count distinct grams, so a collision can only lose evidence.

Marked text stays detectable only while this module computes the same values. Test vectors pin them.
"""

import numpy as np

from watershed.jit import Floats, Ints, Words, compiled

U64 = np.uint64


@compiled(inline="always")
def _rotate_left(word: U64, bit_count: int) -> U64:
    return (word << U64(bit_count)) | (word >> U64(64 - bit_count))


@compiled(inline="always")
def _apply_sip_round(v0: U64, v1: U64, v2: U64, v3: U64) -> tuple[U64, U64, U64, U64]:
    v0 = v0 + v1
    v2 = v2 + v3
    v1 = _rotate_left(v1, 13) ^ v0
    v3 = _rotate_left(v3, 16) ^ v2
    v0 = _rotate_left(v0, 32) + v3
    v2 = v2 + v1
    v1 = _rotate_left(v1, 17) ^ v2
    v3 = _rotate_left(v3, 21) ^ v0
    return v0, v1, _rotate_left(v2, 32), v3


@compiled(inline="always")
def siphash(k0: U64, k1: U64, gram: U64) -> U64:
    """Return SipHash-2-4 of the seven little-endian bytes of `gram`, under the 128-bit key (`k0`, `k1`)."""
    # The last byte of the final block is the message length.
    block = gram | U64(7 << 56)
    v0 = k0 ^ U64(0x736F6D6570736575)
    v1 = k1 ^ U64(0x646F72616E646F6D)
    v2 = k0 ^ U64(0x6C7967656E657261)
    v3 = k1 ^ U64(0x7465646279746573)
    # Two compression rounds.
    v0, v1, v2, v3 = _apply_sip_round(v0, v1, v2, v3 ^ block)
    v0, v1, v2, v3 = _apply_sip_round(v0, v1, v2, v3)
    # Four finalisation rounds.
    v0, v1, v2, v3 = _apply_sip_round(v0 ^ block, v1, v2 ^ U64(0xFF), v3)
    v0, v1, v2, v3 = _apply_sip_round(v0, v1, v2, v3)
    v0, v1, v2, v3 = _apply_sip_round(v0, v1, v2, v3)
    v0, v1, v2, v3 = _apply_sip_round(v0, v1, v2, v3)
    return v0 ^ v1 ^ v2 ^ v3


@compiled(inline="always")
def _digest_context(context: Ints) -> U64:
    """Fold the tokens of `context` through the SplitMix64 finaliser."""
    state = U64(0)
    for token in context:
        state += U64(token) + U64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> U64(30))) * U64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> U64(27))) * U64(0x94D049BB133111EB)
        state ^= state >> U64(31)
    return state


@compiled(inline="always")
def _compute_gram(context_digest: U64, token: int) -> U64:
    # Addition guarantees that no two tokens collide after the same context.
    return (context_digest + U64(token)) & U64((1 << 56) - 1)


@compiled()
def compute_grams(tokens: Ints, offsets: Ints, context_width: int, distinct: bool) -> tuple[Words, Ints]:
    """Return the concatenated grams of each text `tokens[offsets[i]:offsets[i + 1]]`, and their offsets.

    A gram covers one token and the `context_width` tokens before it. With `distinct`, a gram that repeats
    within a text is returned once.
    """
    grams = np.empty(len(tokens), U64)
    gram_offsets = np.zeros(len(offsets), np.int64)
    gram_count = 0
    for text_index in range(len(offsets) - 1):
        seen_grams: set[U64] = set()
        for position in range(offsets[text_index] + context_width, offsets[text_index + 1]):
            context_digest = _digest_context(tokens[position - context_width : position])
            gram = _compute_gram(context_digest, tokens[position])
            if distinct:
                if gram in seen_grams:
                    continue
                seen_grams.add(gram)
            grams[gram_count] = gram
            gram_count += 1
        gram_offsets[text_index + 1] = gram_count
    return grams[:gram_count], gram_offsets


@compiled()
def hash_candidates(keys: Words, contexts: Ints, candidates: Ints) -> Words:
    """Return the hashes [rows, n] of `candidates` [rows, n].

    Each row has its own key in `keys` [rows, 2] and its own context in `contexts` [rows, context width].
    """
    hashes = np.empty(candidates.shape, U64)
    for row in range(len(candidates)):
        k0 = keys[row, 0]
        k1 = keys[row, 1]
        context_digest = _digest_context(contexts[row])
        for column in range(candidates.shape[1]):
            hashes[row, column] = siphash(k0, k1, _compute_gram(context_digest, candidates[row, column]))
    return hashes


@compiled(inline="always")
def uniform(word: U64) -> float:
    """Map the top 52 bits of `word` to the midpoint of their interval, which is strictly inside (0, 1)."""
    # The bits become the mantissa of a number in [1, 2). That vectorises, and an integer conversion does not.
    return float(U64((word >> U64(12)) | U64(0x3FF << 52)).view(np.float64) - (1.0 - 2.0**-53))


@compiled()
def convert_to_uniforms(hashes: Words) -> Floats:
    """Apply `uniform` to every element of `hashes`, and return an array of the same shape."""
    values = np.empty(hashes.size)
    for index, word in enumerate(hashes.ravel()):
        values[index] = uniform(word)
    return values.reshape(hashes.shape)
