"""An owner with a seeded substitution key, and a gate that needs no language model."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from unittest import mock

from tests.support import toy
from tests.support.substitution import SiteOwner
from watershed.common.digests import derive_seed
from watershed.contracts.v1.tables_pb2 import Drafts, Pair
from watershed.marking.substitution import SubstitutionSettings
from watershed.schemes.substitution import Substitution
from watershed.watermark.key import Key, derive_benchmark_secret
from watershed.watermark.key_file import write_keys


def compute_stub_logprob(twin: str) -> float:
    """Return the stub gate's log-probability of `twin`, which is between -3 and -1."""
    return -1 - derive_seed(twin) % 200 / 100


def _accept_sites(
    _settings: object,
    _executor: object,
    batches: Iterable[list[Pair]],
    on_drafts: Callable[[list[Drafts]], None],
) -> None:
    for batch in batches:
        on_drafts(
            [
                Drafts(
                    id=site.id,
                    rewrites=[site.first, site.second],
                    first_logprobs=[compute_stub_logprob(site.first)],
                    second_logprobs=[compute_stub_logprob(site.second)],
                )
                for site in batch
            ]
        )


def use_stub_gate() -> AbstractContextManager[object]:
    """Return a context in which the gate accepts every site."""
    return mock.patch.object(SubstitutionSettings, "gate_sites", _accept_sites)


def make_seeded_owner(directory: Path, seed: int = 0) -> SiteOwner:
    """Create an owner in `directory`, with a substitution key from `seed`. Mark under `use_stub_gate`."""
    secret = derive_benchmark_secret(seed, "Ash")
    key = Key("Ash", secret, "substitution", Substitution(), "toy", toy.TOKENIZER)
    (key_path,) = write_keys([key], directory / "keys")
    return SiteOwner(directory, key_path)
