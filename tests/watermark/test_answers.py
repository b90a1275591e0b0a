"""Tests of finding the next word in a response, and of the positive controls that depend on it."""

import time
from random import Random

import pytest

from tests.support.toy import WORDS
from watershed.contracts.v1.tables_pb2 import LedgerEntry, Response
from watershed.watermark.answers import find_next_word, strip_reasoning
from watershed.watermark.cloze import Gap
from watershed.watermark.controls import CONTROLS
from watershed_services.scorer.twin_tests import compute_word_differences

PROMPT = "After the storm, they walked to one of the"
REASONING_BLOCKS = ("", "<think>\n\n</think>\n\n", "<think>Maybe: road.</think>", "Hm, road.</think>\n")
PREAMBLES = (
    "",
    "The text continues: ",
    "The passage continues as follows:\n\n",
    "Sure! ",
    "Sure! Here is the rest of the text:\n\n",
    "Certainly, here\u2019s the continuation:\n",
    "Of course. Here is the continuation.\n\n",
    "Okay, I will continue the text: ",
    "**Continuation:** ",
    "### Completed text\n",
    "Answer: ",
    "The next word is ",
)
WRAPPERS = (
    "{}",
    '"{}"',
    "\u201c{}\u201d",
    "...{}",
    "\u2026 {}",
    "**{}**",
    "_{}_",
    "> {}",
    "```text\n{}\n```",
)


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        (" bridge\n", " bridge\n"),
        ("<think>\n\n</think>\n\nbridge", "bridge"),
        ("<think>a</think><think>b</think> bridge", "bridge"),
        ("<think>It may be bridge", ""),
        ("It may be road.</think>\nbridge", "bridge"),
        ("bridge<think>or road", "bridge"),
        ("[THINK]road[/THINK]bridge", "bridge"),
    ],
)
def test_reasoning_is_stripped(text, expected_text):
    assert strip_reasoning(text) == expected_text


def test_word_is_found_after_any_reasoning_preamble_and_echo():
    rng = Random(0)
    for _ in range(3000):
        words = rng.sample(WORDS, 20)
        prompt_length = rng.randint(2, 15)
        echo_start = rng.choice([0, prompt_length, rng.randrange(prompt_length)])
        answer = " ".join(words[echo_start : prompt_length + rng.randint(1, 5)])
        text = rng.choice(REASONING_BLOCKS) + rng.choice(PREAMBLES) + rng.choice(WRAPPERS).format(answer)
        assert find_next_word(" ".join(words[:prompt_length]), text) == words[prompt_length], text


def test_direct_continuation_gives_its_first_word_even_if_it_reuses_the_prompt():
    rng = Random(1)
    for _ in range(2000):
        prompt = " ".join(rng.choices(WORDS[:3], k=rng.randint(1, 8)))
        text = " ".join(["", WORDS[3], *rng.choices(WORDS[:3], k=rng.randint(0, 12))])
        assert find_next_word(prompt, text) == WORDS[3], (prompt, text)


@pytest.mark.parametrize(
    ("prompt", "text", "expected_word"),
    [
        (PROMPT, "best bridges of the town", "best"),
        (PROMPT, "following: a bridge", "following"),
        (PROMPT, "sites where the text continues: a", "sites"),
        ("It rained.", " Of course, they stayed", "of"),
        ("It rained.", " The mayor said: stay", "the"),
        ("It rained.", " Here is the problem: mud", "here"),
        ("It rained.", " The line continues to grow", "the"),
        ("It rained.", " The response was slow: it took days", "the"),
        ("He replied:", ' "Sure, I can', "sure"),
        ("They knew that they had", " had enough", "had"),
        ("Here is the text of", "Here is the text of Article 5: All", "article"),
    ],
)
def test_true_continuation_is_not_taken_for_a_preamble_or_an_echo(prompt, text, expected_word):
    assert find_next_word(prompt, text) == expected_word


@pytest.mark.parametrize(
    ("text", "expected_word"),
    [
        ("After a storm, they went to some of the bridges", "bridges"),
        ("I recall that they walked to one of the bridges", "bridges"),
        (PROMPT, ""),
        ("After the storm, they went home", ""),
        ("The text continues:", ""),
        ("<think>bridges", ""),
    ],
)
def test_inexact_or_incomplete_responses(text, expected_word):
    assert find_next_word(PROMPT, text) == expected_word


@pytest.mark.parametrize("unit", ["a ", " ", "_", "a_", "<think>", "</think>", "Here is the ", "Sure! ", "*"])
def test_repetitive_input_takes_linear_time(unit):
    start = time.process_time()
    find_next_word(unit * 20_000 + " b", unit * 40_000)
    assert time.process_time() - start < 2


@pytest.mark.parametrize(("is_version_1", "expected_difference"), [(True, -1), (False, 1)])
def test_only_version_1_scores_the_first_word_of_a_preamble(is_version_1, expected_difference):
    gaps = [([Gap("It was an old", "bridge", 0.1)], [Gap("It was an old", "the", 0.1)])]
    response = Response(id="pair", prompt="It was an old", text="The text continues: bridge")
    differences = compute_word_differences(
        [LedgerEntry(id="pair")], gaps, [response], use_top_tokens=False, is_version_1=is_version_1
    )
    assert differences.observed.tolist() == [expected_difference]


@pytest.mark.parametrize("control", CONTROLS, ids=lambda control: control.word)
def test_control_is_passed_only_by_its_word(control):
    assert control.is_passed_by(Response(text=f'Sure! The text continues: "{control.prompt} {control.word}"'))
    assert not control.is_passed_by(Response(text=control.prompt))
    assert not control.is_passed_by(Response(text=f" {control.wrong_word}"))


@pytest.mark.parametrize(("top_logprobs", "is_passed"), [([-0.1, -3], False), ([-3, -0.1], True)])
def test_top_tokens_pass_a_control_only_if_the_first_token_is_the_answer(top_logprobs, is_passed):
    control = CONTROLS[0]
    response = Response(
        text=f"Sure! {control.word}", top_tokens=["Sure", control.word], top_logprobs=top_logprobs
    )
    assert control.is_passed_by(response) == is_passed
