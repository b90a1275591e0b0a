"""Tests of the keyed hash, including the vectors that keep marked text detectable."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kstest

from watershed.common.tokenizer import Tokens
from watershed.hashing import U64, compute_grams, convert_to_uniforms, hash_candidates, siphash
from watershed.watermark.detector import Grams

KEY = np.frombuffer(bytes(range(16)), "<u8").astype(U64)
TOKEN_SEQUENCES = st.lists(st.lists(st.integers(0, 5) | st.integers(0, 255_999), max_size=30), max_size=6)


def test_siphash_matches_the_reference_vector_for_seven_bytes():
    message = U64(int.from_bytes(bytes(range(7)), "little"))
    assert siphash(*KEY, message) == 0xAB0200F58B01D137


@pytest.mark.parametrize(
    ("context", "token", "expected"),
    [([], 7, 0x44C5BD67FF4C91DF), ([11], 255_999, 0xF9605B75E8DFADB8), ([1, 2, 3, 4], 5, 0xD7A3A4584A9CD184)],
)
def test_hashes_match_the_pinned_vectors(context, token, expected):
    assert hash_candidates(KEY[None], np.array([context], np.int64), np.array([[token]])).item() == expected


def test_uniform_values_are_strictly_inside_the_unit_interval():
    assert convert_to_uniforms(np.array([0, 2**64 - 1], U64)).tolist() == [2.0**-53, 1 - 2.0**-53]


def test_hashes_of_a_large_vocabulary_are_uniform_and_uncorrelated_between_contexts():
    hashes = hash_candidates(np.tile(KEY, (2, 1)), np.array([[1], [2]]), np.tile(np.arange(256_000), (2, 1)))
    first_values, second_values = convert_to_uniforms(hashes)
    assert kstest(first_values, "uniform").pvalue > 0.01
    assert abs(np.corrcoef(first_values, second_values)[0, 1]) < 0.01


@given(TOKEN_SEQUENCES, st.integers(0, 4))
def test_each_distinct_context_and_token_is_one_gram(sequences, context_width):
    grams = Grams.from_tokens(Tokens.pack(sequences), context_width)
    distinct_ngrams = [
        {tuple(tokens[index - context_width : index + 1]) for index in range(context_width, len(tokens))}
        for tokens in sequences
    ]
    assert np.diff(grams.offsets).tolist() == list(map(len, distinct_ngrams))
    assert len(grams.pool_texts(range(len(sequences))).values) == len(set().union(*distinct_ngrams))


@given(st.lists(st.integers(0, 255_999), min_size=1, max_size=6))
def test_marking_and_detection_compute_the_same_hash(ngram):
    grams, _ = compute_grams(np.array(ngram), np.array([0, len(ngram)]), len(ngram) - 1, True)
    (gram,) = grams
    marking_hash = hash_candidates(KEY[None], np.array([ngram[:-1]], np.int64), np.array([ngram[-1:]]))
    assert marking_hash.item() == siphash(*KEY, gram)
