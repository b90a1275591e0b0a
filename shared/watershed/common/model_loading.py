"""Wrappers for transformers calls that disable remote code, warning logs and progress bars."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import transformers
from huggingface_hub.utils.tqdm import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars
from safetensors import SafetensorError
from transformers.integrations import hub_kernels
from transformers.utils import import_utils

from watershed.contracts.v1.stages_pb2 import ModelRef
from watershed.errors import TransientError


def _reject_hub_kernel(name: str, **_: object) -> NoReturn:
    raise ValueError(f"The model requires the kernel {name!r}, but Hub kernels are disabled.")


def disable_hub_kernels() -> None:
    """Stop transformers from downloading kernels from the Hub, for the rest of the process.

    The guards are never removed, because a model can request a kernel long after it was loaded.
    """
    # Whatever `trust_remote_code` says, transformers swaps layers on a GPU for kernels from the Hub.
    os.environ["USE_HUB_KERNELS"] = "NO"
    # That variable does not cover a kernel that a model's configuration requests.
    vars(hub_kernels)["get_kernel_hub"] = _reject_hub_kernel
    # Nor does it cover this check, which downloads a kernel on import of GPT-Neo's module, among others.
    vars(import_utils)["is_flash_attn_kernel_fallback_available"] = lambda fa_version: False


@contextmanager
def suppress_warning_logs() -> Iterator[None]:
    """Raise the log level of transformers to ERROR inside the block, and then restore it."""
    logger = logging.getLogger("transformers")
    previous_level = logger.level
    # Only the block that changed the level restores it, so blocks may overlap in several threads.
    if previous_level >= logging.ERROR:
        yield
        return
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(previous_level)


def _create_hidden_progress_bar(
    factory: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    return factory(*args, **{**kwargs, "disable": True})


@contextmanager
def silence_transformers() -> Iterator[None]:
    """Hide the warnings and progress bars of transformers inside the block, and then restore them."""
    previous_hook = transformers.logging.set_tqdm_hook(_create_hidden_progress_bar)
    had_download_bars = not are_progress_bars_disabled()
    if had_download_bars:
        disable_progress_bars()
    try:
        with suppress_warning_logs():
            yield
    finally:
        if previous_hook is not _create_hidden_progress_bar:
            transformers.logging.set_tqdm_hook(previous_hook)
        if had_download_bars:
            enable_progress_bars()


@contextmanager
def guard_model_load(model: ModelRef) -> Iterator[None]:
    """Disable Hub kernels and silence transformers for a block that loads `model`.

    A failure to load is raised as a `TransientError` that names `model`.
    """
    disable_hub_kernels()
    try:
        with silence_transformers():
            yield
    except (OSError, ValueError, SafetensorError) as error:
        raise TransientError(
            f"Cannot load the model {model.name!r}: {str(error).splitlines()[0]} Specify a model with "
            "safetensors weights that requires no remote code."
        ) from error
