"""Converts between keys and the `KeyRef` messages in tasks, so that no task contains a secret."""

from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from watershed import plugins
from watershed.common.tokenizer import KeyTokenizer
from watershed.contracts.v1.stages_pb2 import KeyRef
from watershed.errors import WatershedError
from watershed.watermark.key import Key, derive_benchmark_secret
from watershed.watermark.key_file import find_keys


@lru_cache(maxsize=2)
def _intern_tokenizer(tokenizer: KeyTokenizer) -> KeyTokenizer:
    """Return a cached instance that equals `tokenizer`, so that consecutive tasks parse it only once."""
    return tokenizer


def make_key_ref(key: Key) -> KeyRef:
    """Return a reference that identifies the owner's `key` by its fingerprint."""
    return KeyRef(
        owner=key.owner,
        fingerprint=key.fingerprint,
        scheme=key.scheme_name,
        params_json=key.scheme.model_dump_json(),
    )


def open_keys(refs: Sequence[KeyRef], tokenizer_path: Path, key_paths: Sequence[Path]) -> list[Key]:
    """Return the key for each of `refs`, bound to the tokenizer at `tokenizer_path`.

    A reference with a fingerprint is looked up in `key_paths`, which are key files or directories of them.
    A reference without one is a benchmark key, which is derived from its seed.
    """
    tokenizer = _intern_tokenizer(KeyTokenizer.read(tokenizer_path))
    fingerprints = {ref.fingerprint for ref in refs if ref.fingerprint}
    keys_by_fingerprint = find_keys(key_paths, fingerprints, tokenizer)

    @cache
    def parse_scheme(scheme_name: str, params_json: str) -> Any:
        return plugins.load("schemes", scheme_name).model_validate_json(params_json)

    def open_key(ref: KeyRef) -> Key:
        scheme = parse_scheme(ref.scheme, ref.params_json)
        if not ref.fingerprint:
            secret = derive_benchmark_secret(ref.benchmark_seed, ref.owner)
            return Key(ref.owner, secret, ref.scheme, scheme, ref.model, tokenizer, benchmark=True)
        key = keys_by_fingerprint.get(ref.fingerprint)
        if key is None:
            raise WatershedError(
                f"There is no key with the fingerprint {ref.fingerprint} for owner {ref.owner}. Pass its "
                "file with --key or, on a cluster, ask the operator to mount it for your token."
            )
        if key.owner != ref.owner or key.scheme != scheme or key.tokenizer != tokenizer:
            raise WatershedError(
                f"The key specified for {ref.owner} does not match the spec: it was made for owner "
                f"{key.owner}, model {key.model} and scheme {key.scheme!r}. Set the spec's owner, model, "
                "scheme and params to these values."
            )
        return key

    return [open_key(ref) for ref in refs]
