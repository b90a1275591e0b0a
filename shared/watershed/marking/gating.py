"""Runs the gate of the substitution scheme in this process, with no ledger."""

import threading
from collections.abc import Sequence
from pathlib import Path

from watershed.contracts.v1.tables_pb2 import Drafts, Pair
from watershed.execution.local_executor import open_local_executor
from watershed.marking.drafting import SHARD_SIZE
from watershed.marking.substitution import SubstitutionSettings

# The engine's model cache is process-wide, and is not thread-safe.
_gate_lock = threading.Lock()
_WARM_UP_SENTENCE = "The council said that the new bridge would carry {} 900 vehicles a day."


def gate_pairs(settings: SubstitutionSettings, key_path: Path, pairs: Sequence[Pair]) -> list[Drafts]:
    """Return the gate's decision on each of `pairs` in order, under `settings` and the key at `key_path`."""
    batches = [list(pairs[start : start + SHARD_SIZE]) for start in range(0, len(pairs), SHARD_SIZE)]
    decisions: list[Drafts] = []
    # Each call has its own temporary store, so that a long-lived process accumulates no private text.
    with _gate_lock, open_local_executor(None, [key_path], quiet=True) as executor:
        settings.gate_sites(executor, batches, decisions.extend)
    return decisions


def load_models(settings: SubstitutionSettings, key_path: Path) -> None:
    """Load the language identifier and the gate's model of `settings`, with the key at `key_path`."""
    first, second = map(_WARM_UP_SENTENCE.format, ("almost", "nearly"))
    settings.finder.find_sites(first, "text")
    gate_pairs(settings, key_path, [Pair(id="warm-up", first=first, second=second)])
