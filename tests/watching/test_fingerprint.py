"""Tests the comparison of an endpoint's answers with its fingerprint."""

from random import Random

import pytest

from watershed.watching.fingerprint import SAMPLE_COUNT, has_changed
from watershed.watching.fingerprint_prompts import FINGERPRINT_PROMPTS

PROMPT_COUNT = len(FINGERPRINT_PROMPTS)
TRIAL_COUNT = 20


def sample_texts(rng, noise_share, changed_share=0):
    """Return an answer for each prompt. `noise_share` diverge at random, and `changed_share` early."""
    answers = []
    for index in range(PROMPT_COUNT):
        words = [f"word{index}"] * 20
        if index < changed_share * PROMPT_COUNT:
            words[2] = "changed"
        if rng.random() < noise_share:
            words[rng.randrange(20)] = str(rng.random())
        answers.append(" ".join(words))
    return answers


def sample_logprobs(rng, deviation, shift=0):
    """Return log-probabilities for each prompt, with random noise of `deviation` and a constant `shift`."""
    return [[rng.gauss(-3 + shift, deviation) for _ in range(12)] for _ in range(PROMPT_COUNT)]


def count_changes(sample, noise, change):
    rng = Random(0)
    return sum(
        has_changed([sample(rng, noise) for _ in range(SAMPLE_COUNT)], sample(rng, noise, change))
        for _ in range(TRIAL_COUNT)
    )


@pytest.mark.parametrize(
    ("sample", "noise"), [(sample_texts, 0), (sample_texts, 0.3), (sample_texts, 1), (sample_logprobs, 0.05)]
)
def test_nondeterministic_server_is_unchanged(sample, noise):
    assert count_changes(sample, noise, 0) == 0


@pytest.mark.parametrize(
    ("sample", "noise", "change"),
    [
        (sample_texts, 0, 0.15),
        (sample_texts, 0.3, 0.8),
        (sample_logprobs, 0, 0.03),
        (sample_logprobs, 0.05, 0.1),
    ],
)
def test_small_change_is_detected(sample, noise, change):
    assert count_changes(sample, noise, change) >= 0.9 * TRIAL_COUNT


def test_rounding_noise_after_a_deterministic_baseline_is_no_change():
    rng = Random(0)
    assert not has_changed([sample_logprobs(rng, 0)] * SAMPLE_COUNT, sample_logprobs(rng, 0.01))


def test_failed_queries_are_no_change():
    answers = sample_texts(Random(0), 0)
    assert not has_changed([answers] * SAMPLE_COUNT, [None] * 8 + answers[8:])
