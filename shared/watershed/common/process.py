"""Process-wide settings for the command line. The library never applies them to a host process."""

import ctypes
import os

# Parameter numbers of glibc's `mallopt`.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_MAX_C_INT = (1 << 31) - 1

# transformers and huggingface_hub read these variables when they are first imported.
_ENVIRONMENT_DEFAULTS = {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}


def tune_process() -> None:
    """Tune malloc for large tensors, and disable the warnings and progress bars of transformers.

    Call it before transformers is imported, and only in a process that Watershed owns: the malloc settings
    cannot be restored. An environment variable that is already set keeps its value.
    """
    _retain_freed_memory()
    for name, value in _ENVIRONMENT_DEFAULTS.items():
        os.environ.setdefault(name, value)


def _retain_freed_memory() -> None:
    """Make glibc's malloc reuse freed memory. This is a no-op with another C library.

    By default each large tensor gets a new mapping, whose page faults cost more than the tensor's arithmetic.
    """
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt is not None:
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, _MAX_C_INT)
