"""An owner's watermark key, and the values that are derived from its secret."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from watershed.common.digests import digest_json
from watershed.common.tokenizer import KeyTokenizer
from watershed.jit import Words
from watershed.schemes.base import Scheme
from watershed.schemes.bridged import BridgedKey, BridgedScheme
from watershed.schemes.substitution import Substitution

SECRET_BYTES = 32
# The nonce of a site that is not under a seal. It is fixed, so that the key alone gives the coin.
UNSEALED_SITE_NONCE = "unsealed site"
# Bridged libraries multiply the key by other integers, so it is limited to 40 bits.
_BRIDGED_KEY_BYTES = 5


@dataclass(frozen=True, eq=False)
class Key:
    """An owner's secret, with the scheme and the tokenizer that are needed to detect its watermark."""

    owner: str
    secret: bytes = field(repr=False)
    scheme_name: str
    scheme: Scheme | BridgedScheme | Substitution
    # The model that writes the rewrites, or gates the sites.
    model: str
    tokenizer: KeyTokenizer
    # Whether the secret derives from a benchmark's public seed, in which case the key is not evidence.
    benchmark: bool = False
    # The file that the key was read from, and the fingerprint in that file.
    path: Path | None = None
    stored_fingerprint: str = ""

    @property
    def uses_sites(self) -> bool:
        """Whether the key marks by substitution, so that each of its pairs is a site."""
        return isinstance(self.scheme, Substitution)

    def _derive_bytes(self, purpose: bytes, *message: str) -> bytes:
        """Return the 16-byte keyed BLAKE2b of `message`, with `purpose` for domain separation."""
        data = json.dumps(message).encode()
        return hashlib.blake2b(data, digest_size=16, key=self.secret, person=purpose).digest()

    @cached_property
    def siphash_key(self) -> Words:
        """The two 64-bit words of the SipHash key that marks and scores tokens."""
        return np.frombuffer(self._derive_bytes(b"mark"), "<u8").astype(np.uint64)

    @cached_property
    def fingerprint(self) -> str:
        """The key's public identifier. Without a key file, it is computed from the scheme and tokenizer."""
        if self.stored_fingerprint:
            return self.stored_fingerprint
        return self.compute_fingerprint(self.scheme_name, self.scheme.model_dump(), self.tokenizer.digest)

    def compute_fingerprint(self, *fields: object) -> str:
        """Return a MAC of the JSON values `fields` under the secret, in hexadecimal."""
        return self._derive_bytes(b"fingerprint", digest_json(*fields)).hex()

    def derive_bridged_key(self, decoy_number: int = 0) -> BridgedKey:
        """Return the key for a bridged scheme, or the decoy key `decoy_number` if that is positive."""
        key_bytes = self._derive_bytes(b"bridge", str(decoy_number))[:_BRIDGED_KEY_BYTES]
        return BridgedKey(int.from_bytes(key_bytes), self.tokenizer, self.model)

    def sign_digest(self, digest: str) -> str:
        """Return a MAC of `digest` under the secret, in hexadecimal."""
        return self._derive_bytes(b"sign", digest).hex()

    def publishes_first(self, nonce: str, pair_id: str) -> bool:
        """Return the coin of the pair `pair_id` under `nonce`: whether its first twin is published."""
        return bool(self._derive_bytes(b"coin", nonce, pair_id)[0] & 1)

    def choose_rewrite(self, nonce: str, passage_id: str, rewrite_count: int) -> int | None:
        """Return the index of the sorted rewrite to publish, or None to publish the original.

        If `rewrite_count` is at least 2, the coin of `passage_id` under `nonce` determines the index.
        """
        if rewrite_count == 0:
            return None
        if rewrite_count == 1:
            return 0
        return 0 if self.publishes_first(nonce, passage_id) else 1


def derive_benchmark_secret(seed: int, owner: str) -> bytes:
    """Return the secret of `owner` in a benchmark, which anyone who knows `seed` can derive."""
    return bytes.fromhex(digest_json("benchmark key", seed, owner))
