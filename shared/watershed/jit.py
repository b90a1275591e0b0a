"""Compilation with numba, and the thread pool that runs compiled kernels."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.codegen import get_host_cpu_features
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Words = NDArray[np.uint64]

_MAX_SERIAL_OPERATIONS = 20_000

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(signature: object = None, **options: Any) -> Callable[[_Function], _Function]:
    """Return a `numba.njit` decorator that caches its code on disk and releases the GIL.

    `signature` and `options` are passed to `numba.njit`.
    """
    decorator = numba.njit(cast(Any, signature), cache=True, nogil=True, error_model="numpy", **options)
    return cast(Callable[[_Function], _Function], decorator)


def has_cpu_feature(feature: str) -> bool:
    """Return whether compiled functions may use the CPU feature whose LLVM name is `feature`."""
    features = cast(Any, numba.config).CPU_FEATURES
    if features is None:
        features = get_host_cpu_features()
    return f"+{feature}" in features.split(",")


def get_max_threads() -> int:
    """Return the number of threads that numba is configured to use."""
    return int(cast(Any, numba.config).NUMBA_NUM_THREADS)


@cache
def _get_thread_pool(_pid: int) -> ThreadPoolExecutor:
    # The cache key is the process id, because threads do not survive a fork.
    return ThreadPoolExecutor(get_max_threads())


def run_on_all_cores(kernel: Callable[..., None], operation_count: int, *args: object) -> None:
    """Call `kernel(*args, worker_index, worker_count)` once on each core, and wait for all calls.

    A kernel with a small `operation_count`, the number of elementary steps, runs on the calling thread.
    """
    worker_count = get_max_threads() if operation_count > _MAX_SERIAL_OPERATIONS else 1
    if worker_count == 1:
        kernel(*args, 0, 1)
        return
    pool = _get_thread_pool(os.getpid())
    list(pool.map(lambda worker_index: kernel(*args, worker_index, worker_count), range(worker_count)))
