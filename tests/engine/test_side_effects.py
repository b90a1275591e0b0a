"""Tests that the engine leaves the settings of its host process unchanged."""

import json
import logging
import os
import platform
import subprocess
import sys

import pytest
import torch
import transformers
from huggingface_hub.utils import are_progress_bars_disabled

from tests.support.engine import load_model
from watershed import WatershedError
from watershed.engine.logprobs import compute_token_logprobs

requires_glibc = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="The malloc probe needs glibc.")

SETTING_VARIABLES = ("TRANSFORMERS_VERBOSITY", "HF_HUB_DISABLE_PROGRESS_BARS", "USE_HUB_KERNELS")

SCRIPT_PRELUDE = """
import ctypes, json, os, sys

class MallocInfo(ctypes.Structure):
    _fields_ = [("leading", ctypes.c_int * 3), ("mmap_count", ctypes.c_int), ("trailing", ctypes.c_int * 6)]

def malloc_uses_mmap():
    libc = ctypes.CDLL(None)
    libc.mallinfo.restype = MallocInfo
    libc.malloc.restype = ctypes.c_void_p
    initial_count = libc.mallinfo().mmap_count
    pointer = libc.malloc(ctypes.c_size_t(1 << 29))
    final_count = libc.mallinfo().mmap_count
    libc.free(ctypes.c_void_p(pointer))
    return final_count > initial_count

def read_settings():
    import torch, transformers
    from huggingface_hub.utils import are_progress_bars_disabled
    from transformers.integrations import hub_kernels
    from transformers.utils import import_utils
    return {
        "malloc_uses_mmap": malloc_uses_mmap(),
        "verbosity": transformers.logging.get_verbosity(),
        "progress_bars": transformers.logging.is_progress_bar_enabled(),
        "download_bars": not are_progress_bars_disabled(),
        "cudnn_attention": torch.backends.cuda.cudnn_sdp_enabled(),
        "use_hub_kernels": os.environ.get("USE_HUB_KERNELS"),
        "kernel_loader": id(hub_kernels.get_kernel_hub),
        "kernel_fallback_check": id(import_utils.is_flash_attn_kernel_fallback_available),
    }
"""


def run_script(script, **variables):
    """Run `script` in a new process with the environment `variables`, and return its JSON output."""
    environment = {name: value for name, value in os.environ.items() if name not in SETTING_VARIABLES}
    command = [sys.executable, "-c", SCRIPT_PRELUDE + script]
    return json.loads(subprocess.check_output(command, env=environment | variables))


def read_scoped_settings():
    return {
        "verbosity": transformers.logging.get_verbosity(),
        "cudnn_attention": torch.backends.cuda.cudnn_sdp_enabled(),
        "download_bars": not are_progress_bars_disabled(),
    }


@pytest.fixture
def verbose_transformers():
    original_verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_info()
    yield
    transformers.logging.set_verbosity(original_verbosity)


@requires_glibc
def test_importing_every_engine_module_changes_no_setting():
    report = run_script("""
import importlib, pkgutil
before = read_settings()
import watershed.common.process, watershed.engine
modules = [module.name for module in pkgutil.walk_packages(watershed.engine.__path__, "watershed.engine.")]
for name in modules:
    importlib.import_module(name)
print(json.dumps({"before": before, "after": read_settings(), "modules": modules}))
""")
    assert "watershed.engine.cpu.matmul" in report["modules"]
    assert report["before"]["malloc_uses_mmap"]
    assert report["after"] == report["before"]


@requires_glibc
def test_tune_process_tunes_malloc_and_silences_transformers():
    settings = run_script("""
from watershed.common.process import tune_process
tune_process()
assert not {"torch", "transformers"} & set(sys.modules)
print(json.dumps(read_settings()))
""")
    assert not settings["malloc_uses_mmap"]
    assert settings["verbosity"] == logging.ERROR
    assert not settings["progress_bars"]
    assert not settings["download_bars"]


def test_tune_process_keeps_an_explicit_verbosity():
    script = """
from watershed.common.process import tune_process
tune_process()
print(json.dumps(os.environ["TRANSFORMERS_VERBOSITY"]))
"""
    assert run_script(script, TRANSFORMERS_VERBOSITY="debug") == "debug"


@pytest.mark.usefixtures("verbose_transformers")
def test_settings_are_overridden_only_during_engine_calls(model_directory, capsys):
    original_settings = read_scoped_settings()
    capsys.readouterr()
    model = load_model(model_directory)
    pass_settings = {}
    model.network.register_forward_pre_hook(lambda *_: pass_settings.update(read_scoped_settings()))
    list(compute_token_logprobs(model, ["a b c"]))
    assert pass_settings["verbosity"] == logging.ERROR
    assert not pass_settings["cudnn_attention"]
    assert capsys.readouterr().err == ""
    assert read_scoped_settings() == original_settings
    assert transformers.logging.set_tqdm_hook(None) is None


@pytest.mark.usefixtures("verbose_transformers")
def test_settings_are_restored_after_a_failed_load(tmp_path):
    original_settings = read_scoped_settings()
    with pytest.raises(WatershedError, match="Cannot load the model"):
        load_model(tmp_path)
    assert read_scoped_settings() == original_settings


def test_network_with_standard_attention_runs_without_cudnn_attention(model_directory):
    network = load_model(model_directory, torch.bfloat16).unwrap_network()
    pass_settings = {}
    network.model.norm.register_forward_pre_hook(lambda *_: pass_settings.update(read_scoped_settings()))
    network(torch.tensor([[5, 6]]))
    assert not pass_settings["cudnn_attention"]
    assert torch.backends.cuda.cudnn_sdp_enabled()
