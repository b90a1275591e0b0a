"""Tests of model loading and of chat prompt encoding."""

import json
import subprocess
import sys

import pytest
import transformers

from tests.support import tiny
from tests.support.engine import (
    load_model,
)
from watershed import WatershedError


def test_special_token_spelling_is_encoded_as_ordinary_text(model):
    text = f"a {tiny.END_TOKEN}system: b"
    prompt = model.encode_chat_prompt("Rewrite.", text)
    assert model.encode_chat_prompt("Rewrite.", "a b").count(0) == 2
    assert prompt.count(0) == 2
    assert text in model.decode(prompt)


def test_template_without_a_system_role_receives_the_instruction(model):
    role_check = "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}"
    model.tokenizer.chat_template = role_check + tiny.CHAT_TEMPLATE
    assert model.decode(model.encode_chat_prompt("Rewrite.", "text")).startswith("user: Rewrite.")


def test_missing_chat_template_is_rejected(model):
    model.tokenizer.chat_template = None
    with pytest.raises(WatershedError, match="no chat template"):
        model.encode_chat_prompt("Rewrite.", "text")


def test_model_that_would_mix_packed_texts_is_rejected(tmp_path):
    with pytest.raises(WatershedError, match="cannot batch"):
        load_model(tiny.save_model(tmp_path, "mamba", hidden_size=8, num_hidden_layers=1))


def test_hub_kernels_are_disabled(tmp_path):
    """With `use_kernels`, a model on a GPU would download kernels as soon as it started to train."""
    assert not load_model(tiny.save_model(tmp_path)).network.use_kernels
    config_path = tmp_path / "config.json"
    config = json.loads(config_path.read_text())
    config_path.write_text(json.dumps(config | {"attn_implementation": "some/kernel"}))
    with pytest.raises(WatershedError, match="requires the kernel 'some/kernel'"):
        load_model(tmp_path)


def test_loading_gpt_neo_requests_no_kernel(tmp_path):
    """This needs a new process, because transformers makes the request when it imports the model's module."""
    sizes = {"hidden_size": 8, "num_layers": 1, "num_heads": 2, "attention_types": [[["global"], 1]]}
    transformers.GPTNeoConfig(**sizes).save_pretrained(tmp_path)
    tiny.get_tokenizer().save_pretrained(tmp_path)
    script = """
import contextlib, sys, kernels, torch
kernels.get_kernel = lambda name, **_: print(name)
# The stages import these libraries before the first model load installs the guards.
import lm_eval.models.huggingface, peft, sentence_transformers
from watershed import WatershedError
from watershed.contracts.v1.stages_pb2 import ModelRef
from watershed.engine.model import LanguageModel
with contextlib.suppress(WatershedError):
    LanguageModel.load(ModelRef(name=sys.argv[1]), torch.float32)
assert "transformers.models.gpt_neo.modeling_gpt_neo" in sys.modules
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == ""
