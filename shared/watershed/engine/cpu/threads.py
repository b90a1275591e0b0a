"""Runs compiled kernels on torch's OpenMP threads, whose spin-waiting would slow down a separate pool."""

import threading
from collections.abc import Callable

import numba
import torch

from watershed.jit import get_max_threads

# numba's thread count is a setting of each calling thread.
_thread_state = threading.local()


def run_on_torch_threads(
    shard_kernel: Callable[..., None], parallel_kernel: Callable[..., None], *args: object
) -> None:
    """Run a kernel with `args` on as many threads as torch uses.

    `parallel_kernel(*args, worker_count)` must call `shard_kernel(*args, worker_index, worker_count)` in a
    `prange`. With one thread, `shard_kernel` is called directly.
    """
    torch_thread_count = torch.get_num_threads()
    if torch_thread_count == 1:
        shard_kernel(*args, 0, 1)
        return
    worker_count = min(torch_thread_count, get_max_threads())
    if getattr(_thread_state, "worker_count", 0) != worker_count:
        numba.set_num_threads(worker_count)
        # numba changes torch's thread count when it starts its threads.
        torch.set_num_threads(torch_thread_count)
        _thread_state.worker_count = worker_count
    parallel_kernel(*args, worker_count)
