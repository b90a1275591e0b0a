"""Tests of each built-in scheme's scores, reweighting and detection."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from tests.support.inputs import SCHEMES, make_keys
from tests.support.toy import TOKENIZER
from watershed.common.tokenizer import Tokens
from watershed.hashing import convert_to_uniforms, hash_candidates
from watershed.schemes.gumbel import Gumbel
from watershed.schemes.kgw import KGW
from watershed.schemes.synthid import SynthID
from watershed.schemes.waterfall import FREQUENCY_COUNT, Waterfall
from watershed.watermark.detector import Detector, Grams
from watershed.watermark.embedding import Draft, apply_watermark, sample_candidates

HASHES = np.random.default_rng(0).integers(2**64, size=(40_000, 4), dtype=np.uint64)
UNIFORMS = convert_to_uniforms(HASHES)
BITS = (HASHES[..., None] >> np.arange(30, dtype=np.uint64)) & 1
PROBS = np.tile([0.6, 0.25, 0.1, 0.05], (len(HASHES), 1))


def generate_tokens(drafts, length, vocabulary_size=256_000):
    """Extend each of `drafts` by `length` tokens. A draft's random candidates do not depend on the others."""
    rngs = [np.random.default_rng(0) for _ in drafts]
    for _ in range(length):
        candidates = np.array([rng.integers(vocabulary_size, size=20) for rng in rngs])
        weights = apply_watermark(drafts, candidates, np.full(candidates.shape, 0.05))
        random_values = np.array([rng.random() for rng in rngs])
        for draft, token in zip(drafts, sample_candidates(candidates, weights, random_values), strict=True):
            draft.tokens.append(token)
    return [draft.tokens for draft in drafts]


def score_texts(keys, texts):
    return Detector(keys).score_grams(Grams.from_tokens(Tokens.pack(texts), keys[0].scheme.context_width))


@pytest.mark.parametrize(
    ("scheme", "expected"),
    [
        (KGW(), UNIFORMS < 0.25),
        (Waterfall(), np.cos(2 * np.pi * UNIFORMS)),
        (Waterfall(payload=77), np.cos(2 * np.pi * 77 * UNIFORMS)),
        (Waterfall(payload=FREQUENCY_COUNT + 3), np.sin(2 * np.pi * 3 * UNIFORMS)),
        (SynthID(), BITS.sum(-1)),
        (SynthID(weighted=True), BITS @ np.linspace(10, 1, 30)),
        (Gumbel(), -np.log1p(-UNIFORMS)),
    ],
)
def test_scores_match_the_published_formula_and_the_null_moments(scheme, expected):
    np.testing.assert_allclose(scheme.token_scores(HASHES), expected, atol=1e-8)
    # Multiples of the golden ratio are equidistributed, so the moments have no sampling noise.
    uniform_hashes = np.arange(1, 10**6, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    scores = scheme.token_scores(uniform_hashes)
    null = scheme.null()
    assert scores.mean() == pytest.approx(null.mean, rel=1e-4, abs=1e-4)
    assert scores.var() == pytest.approx(null.variance, rel=1e-2)


def test_synthid_reweighting_matches_the_published_tournament():
    expected = PROBS.copy()
    for g_values in BITS.transpose(2, 0, 1)[:8]:
        expected *= 1 + g_values - (expected * g_values).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(SynthID(layers=8).reweight(PROBS, HASHES), expected, atol=1e-9)


@pytest.mark.parametrize(("scheme", "distorts"), [(SynthID(), False), (Gumbel(), False), (KGW(), True)])
def test_token_distribution_over_keys_changes_only_for_distorting_schemes(scheme, distorts):
    candidates = np.tile(np.arange(4), (len(PROBS), 1))
    tokens = sample_candidates(
        candidates, scheme.reweight(PROBS, HASHES), np.random.default_rng(1).random(len(PROBS))
    )
    assert (chisquare(np.bincount(tokens), PROBS[0] * len(PROBS)).pvalue < 0.001) == distorts


@pytest.mark.parametrize("scheme", SCHEMES)
def test_watermark_is_detected_only_under_the_embedding_key(scheme):
    keys = make_keys(100, scheme, TOKENIZER)
    (log_p,) = score_texts(keys, generate_tokens([Draft(keys[70])], 200)).log_p()
    assert log_p[70] < np.log(1e-15)
    assert np.delete(log_p, 70).min() > np.log(1e-4)


def test_batching_with_other_keys_and_schemes_does_not_change_tokens():
    keys = [key for scheme in SCHEMES for key in make_keys(2, scheme, TOKENIZER)]
    batched_tokens = generate_tokens([Draft(key) for key in keys], 30)
    assert batched_tokens == [generate_tokens([Draft(key)], 30)[0] for key in keys]


@pytest.mark.parametrize("scheme", ["synthid", "gumbel"])
def test_repeated_context_is_not_marked(scheme):
    (key,) = make_keys(1, scheme, TOKENIZER)
    draft = Draft(key, [1, 2, 3, 4])
    assert draft.advance_context(key.scheme) == (1, 2, 3, 4)
    draft.tokens += [1, 2, 3, 4]
    assert draft.advance_context(key.scheme) is None


def test_gumbel_does_not_mark_a_draft_until_it_diverges_from_an_earlier_one():
    (key,) = make_keys(1, "gumbel", TOKENIZER)
    echo = Draft(key, [1, 2, 3, 4], duplicates=[Draft(key, [1, 2, 3, 4, 5, 6])])
    assert echo.advance_context(key.scheme) is None
    echo.tokens.append(9)
    assert echo.advance_context(key.scheme) == (2, 3, 4, 9)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_very_short_texts_have_finite_scores(scheme):
    scores = score_texts(make_keys(3, scheme, TOKENIZER), [list(range(length)) for length in range(6)])
    assert np.isfinite(scores.z()).all()
    assert (scores.log_p() <= 0).all()
    assert (scores.log_p() > -20).all()
    assert (scores.log_p()[0] == 0).all()


@given(st.sampled_from(SCHEMES), st.lists(st.integers(0, 1300), min_size=1, max_size=4), st.integers(1, 130))
def test_threaded_detector_matches_per_token_scores(scheme, lengths, key_count):
    keys = make_keys(key_count, scheme, TOKENIZER)
    context_width = keys[0].scheme.context_width
    rng = np.random.default_rng(key_count)
    texts = [rng.permutation(5000)[: length + context_width + 1] for length in lengths]
    totals = score_texts(keys, texts).totals
    for text, text_totals in zip(texts, totals, strict=True):
        windows = np.lib.stride_tricks.sliding_window_view(text, context_width + 1)
        for key_index in {0, key_count // 2, key_count - 1}:
            key_words = np.tile(keys[key_index].siphash_key, (len(windows), 1))
            hashes = hash_candidates(key_words, windows[:, :-1].copy(), windows[:, -1:].copy())
            expected = keys[key_index].scheme.token_scores(hashes).sum()
            assert text_totals[key_index] == pytest.approx(expected)
