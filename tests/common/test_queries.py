"""Tests of the prompt forms."""

import pytest

from watershed import WatershedError
from watershed.common.queries import build_chat_messages, get_max_answer_tokens, get_prompt_form
from watershed.contracts.v1.stages_pb2 import GenerateParams


def test_prefill_ends_with_the_prompt_without_trailing_whitespace():
    assert build_chat_messages("The old \n", "prefill")[-1] == {"role": "assistant", "content": "The old"}


def test_question_is_sent_unchanged():
    assert build_chat_messages("Who? ", "question") == [{"role": "user", "content": "Who? "}]


def test_completion_has_no_chat_messages():
    with pytest.raises(WatershedError, match="got 'completion'"):
        build_chat_messages("The old", "completion")


@pytest.mark.parametrize("prompt_form", ["", "completion", "prefill", "question"])
def test_only_an_instruction_gets_tokens_for_an_echo(prompt_form):
    prompt = "word " * 100
    assert get_max_answer_tokens(prompt, 8, prompt_form) == 8
    assert get_max_answer_tokens(prompt, 8, "instruction") > 108


@pytest.mark.parametrize(
    ("chat", "prompt_form", "expected_form"),
    [(False, "", "completion"), (True, "", "instruction"), (True, "prefill", "prefill")],
)
def test_prompt_form_defaults(chat, prompt_form, expected_form):
    assert get_prompt_form(GenerateParams(chat=chat, prompt_form=prompt_form)) == expected_form
