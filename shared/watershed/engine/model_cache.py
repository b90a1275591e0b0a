"""An LRU cache of loaded models, which tasks share read-only, under a memory budget."""

import gc
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Protocol, TypeVar, cast

from watershed.engine.device import get_default_device, get_total_memory_bytes, release_unused_memory

# The fraction of device memory that idle models may occupy.
_IDLE_MEMORY_FRACTION = 0.1


class _SizedModel(Protocol):
    size_bytes: int


_Model = TypeVar("_Model", bound=_SizedModel)
_cached_models: OrderedDict[Hashable, _SizedModel] = OrderedDict()


def get_or_load_model(cache_key: Hashable, load_model: Callable[[], _Model]) -> _Model:
    """Return the model cached under `cache_key`. On a miss, evict idle models and call `load_model`."""
    if cache_key not in _cached_models:
        evict_idle_models()
        _cached_models[cache_key] = load_model()
    _cached_models.move_to_end(cache_key)
    return cast(_Model, _cached_models[cache_key])


def evict_idle_models(evict_all: bool = False, keep: object = None) -> None:
    """Evict the least recently used models until the cache fits the budget for idle models.

    With `evict_all`, the budget is zero. The model `keep` is never evicted.
    """
    budget_bytes = 0 if evict_all else _IDLE_MEMORY_FRACTION * get_total_memory_bytes(get_default_device())
    evictable_keys = [cache_key for cache_key, model in _cached_models.items() if model is not keep]
    for cache_key in evictable_keys:
        if sum(model.size_bytes for model in _cached_models.values()) > budget_bytes:
            del _cached_models[cache_key]
            gc.collect()
    release_unused_memory()
