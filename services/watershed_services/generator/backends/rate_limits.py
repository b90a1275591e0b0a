"""Limits the rate of requests to an endpoint, across all threads and tasks of a process."""

import threading
import time
from collections.abc import Callable
from typing import Protocol


class RateLimiter(Protocol):
    """The state that all senders of requests to one endpoint share. No method blocks."""

    def try_acquire(self, interval_seconds: float) -> float:
        """Permit one request and return 0, or else return the seconds to wait before the next call.

        A permitted request delays the next one by `interval_seconds`.
        """

    def pause(self, get_seconds: Callable[[int], float]) -> None:
        """Permit no request for `get_seconds(pause_index)` seconds.

        `pause_index` counts the earlier pauses since `reset_backoff`. Overlapping pauses count as one.
        """

    def reset_backoff(self) -> None:
        """Restart the count of pauses."""


class LocalRateLimiter(RateLimiter):
    """A `RateLimiter` for the threads of this process. `clock` returns a monotonic time in seconds."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.RLock()
        self._next_request_time = 0.0
        self._pause_end_time = 0.0
        self._pause_count = 0

    def try_acquire(self, interval_seconds: float) -> float:
        with self._lock:
            now = self._clock()
            delay = max(self._next_request_time, self._pause_end_time) - now
            if delay > 0:
                return delay
            self._next_request_time = now + interval_seconds
            return 0

    def pause(self, get_seconds: Callable[[int], float]) -> None:
        with self._lock:
            now = self._clock()
            if now >= self._pause_end_time or not self._pause_count:
                self._pause_count += 1
            self._pause_end_time = max(self._pause_end_time, now + get_seconds(self._pause_count - 1))

    def reset_backoff(self) -> None:
        with self._lock:
            self._pause_count = 0


_limiters: dict[tuple[str, str, str], RateLimiter] = {}


def get_rate_limiter(url: str, model_name: str, key_file: str = "") -> RateLimiter:
    """Return the process's limiter for `model_name` at `url`. Providers limit each model separately.

    On a cluster, `key_file` identifies a tenant's account.
    """
    return _limiters.setdefault((url, model_name, key_file), LocalRateLimiter())
