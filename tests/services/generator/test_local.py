"""Tests of the local backend's prompt forms and probe."""

from pathlib import Path

import pytest

from tests.support import tiny
from watershed import WatershedError
from watershed.common.hub import pin_model
from watershed.contracts.v1.stages_pb2 import GenerateParams
from watershed.contracts.v1.tables_pb2 import Response
from watershed.watermark.controls import CONTROLS
from watershed_services.generator.backends.local import LocalModel


@pytest.fixture
def open_model(model_directory):
    def open_tiny_model(**options):
        settings = {"max_new_tokens": 4, "sampling": {"top_p": 1}} | options
        return LocalModel(GenerateParams(model=pin_model(str(model_directory), Path()), **settings), Path())

    return open_tiny_model


def test_failed_control_shows_the_response_in_each_form(open_model):
    with pytest.raises(WatershedError, match=r"(?s)completion: after.*prefill: after.*instruction: after"):
        open_model(probe={}).probe_access()


@pytest.mark.parametrize(
    ("options", "expected_form"),
    [
        ({}, "completion"),
        ({"chat": True}, "prefill"),
        ({"chat": True, "prompt_form": "completion"}, "prefill"),
    ],
)
def test_failed_control_can_be_allowed(open_model, options, expected_form):
    access = open_model(probe={"allow_failed_control": True}, **options).probe_access()
    assert not access.passed_control
    assert access.prompt_form == expected_form
    assert access.logprobs == (expected_form == "completion")
    assert access.top_logprobs == (expected_form == "completion")


@pytest.mark.parametrize(
    ("options", "passing_forms", "expected_form", "has_top_logprobs"),
    [
        ({}, {"completion", "prefill"}, "completion", True),
        ({}, {"prefill", "instruction"}, "prefill", True),
        ({"chat": True}, {"completion", "instruction"}, "instruction", False),
        ({"prompt_form": "instruction"}, {"completion", "instruction"}, "instruction", False),
    ],
)
def test_probe_selects_the_best_form_that_passes(
    open_model, monkeypatch, options, passing_forms, expected_form, has_top_logprobs
):
    word_by_prompt = {control.prompt: control.word for control in CONTROLS}

    def complete_prompts(_model, prompts, _seeds, params):
        for index, prompt in enumerate(prompts):
            word = word_by_prompt.get(prompt, "") if params.prompt_form in passing_forms else "no"
            tokens = ["Sure", "! ", word] if params.prompt_form == "instruction" else [f" {word}"]
            top_fields = {"top_tokens": tokens[:1], "top_logprobs": [-1]} if params.top_logprobs else {}
            yield index, Response(text="".join(tokens), **top_fields)

    monkeypatch.setattr(LocalModel, "_complete_prompts", complete_prompts)
    access = open_model(probe={}, **options).probe_access()
    assert access.passed_control
    assert access.prompt_form == expected_form
    assert access.top_logprobs == has_top_logprobs


def test_only_a_chat_requires_a_template(open_model, monkeypatch):
    model = open_model(probe={"allow_failed_control": True})
    monkeypatch.setattr(model.model.tokenizer, "chat_template", None)
    assert model.probe_access().prompt_form == "completion"
    with pytest.raises(WatershedError, match="no chat template"):
        open_model(probe={"allow_failed_control": True}, chat=True).probe_access()


def test_chat_response_starts_with_its_top_token(open_model):
    model = open_model(chat=True, prompt_form="prefill", top_logprobs=True)
    responses = [response for _, response in model.complete_prompts(tiny.make_sentences(3), [0] * 3)]
    assert len(responses) == 3
    for response in responses:
        assert response.text.startswith(response.top_tokens[0])
        assert len(response.text) > len(response.top_tokens[0])


@pytest.mark.parametrize("text", ["a b", f"a {tiny.END_TOKEN} b"])
def test_prefill_leaves_the_assistant_turn_open(open_model, text):
    model = open_model().model
    token_ids = model.encode_chat_messages(
        [{"role": "user", "content": "Go."}, {"role": "assistant", "content": text}]
    )
    assert model.decode(token_ids).endswith(f"assistant: {text}")
    assert token_ids.count(0) == 1
