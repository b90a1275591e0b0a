"""Device selection, numeric precision and device memory."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

from watershed.errors import WatershedError
from watershed.jit import has_cpu_feature


def release_unused_memory() -> None:
    """Return the unused memory of malloc and of torch's CUDA allocator to the system."""
    malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    if malloc_trim is not None:
        malloc_trim(0)
    torch.cuda.empty_cache()


def check_gpu_count(expected_count: int) -> None:
    """Raise `WatershedError` if torch can use fewer than `expected_count` GPUs."""
    # `device_count` alone also counts GPUs whose driver is too old for this build of torch.
    usable_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if usable_count < expected_count:
        build = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU only"
        raise WatershedError(
            f"WATERSHED_GPUS is {expected_count}, but torch can use {usable_count} GPUs. It is built for "
            f"{build}. Check that the NVIDIA driver supports that build (CUDA 13 needs driver 580), and that "
            "LD_LIBRARY_PATH includes the driver's libraries."
        )


def get_default_device() -> torch.device:
    """Return the CUDA device if there is one, and otherwise the CPU, unless WATERSHED_GPUS requires a GPU."""
    if torch.cuda.is_available():
        return torch.device("cuda")
    expected_count = os.environ.get("WATERSHED_GPUS") or "0"
    if not expected_count.isdecimal():
        raise WatershedError(f"WATERSHED_GPUS must be a non-negative integer, got {expected_count!r}.")
    check_gpu_count(int(expected_count))
    return torch.device("cpu")


def has_bfloat16(device: torch.device) -> bool:
    """Return whether `device` supports bfloat16 in hardware. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def has_int8(device: torch.device) -> bool:
    """Return whether `device` can run the int8 kernels."""
    return device.type == "cpu" and has_cpu_feature("avx2")


def select_inference_dtype(device: torch.device, precision: str = "") -> torch.dtype:
    """Return the dtype in which to run a model on `device`, given the requested `precision`.

    bfloat16 needs hardware support. It is the default on a GPU, and a CPU uses it only on request.
    """
    prefers_bfloat16 = precision == "bfloat16" or (precision != "float32" and device.type == "cuda")
    return torch.bfloat16 if prefers_bfloat16 and has_bfloat16(device) else torch.float32


def resolve_precision(device: torch.device, precision: str) -> tuple[torch.dtype, bool]:
    """Return the dtype to load for `precision` on `device`, and whether to quantise the linear layers."""
    use_int8 = precision == "int8" and has_int8(device)
    return select_inference_dtype(device, precision), use_int8


def get_total_memory_bytes(device: torch.device) -> int:
    """Return the total memory of `device`.

    Batch sizes derive from total memory, not free memory, so that results are reproducible on equal hardware.
    """
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    return psutil.virtual_memory().total


@contextmanager
def disable_cudnn_attention() -> Iterator[None]:
    """Disable cuDNN's attention backend inside the block, and then restore the previous setting.

    cuDNN takes milliseconds to build a plan for each new shape, and few sequences have the same length.
    """
    # Only the block that changed the setting restores it, so blocks may overlap in several threads.
    if not torch.backends.cuda.cudnn_sdp_enabled():
        yield
        return
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(True)
