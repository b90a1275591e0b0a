"""Verifies rounds of drand's quicknet beacon offline, by their BLS signatures."""

import hashlib
import re
from datetime import UTC, datetime, timedelta

from py_arkworks_bls12381 import GT, G1Point, G2Point

# The parameters of the chain 52db9ba70e0cc0f6eaf7803dd07447a1f5477735fd3f661792ba94600c84e971.
_PUBLIC_KEY = bytes.fromhex(
    "83cf0f2896adee7eb8b5f01fcad3912212c437e0073e911fb90022d3e760183c8c4b450b6a0a6c3ac6a5776a2d106451"
    "0d1fec758c921cc22b0e17e63aaf4bcb5ed66304de9cf809bd274ca73bab4af5a6e9c76a4bc09e76eae8991ef5ece45a"
)
_GENESIS = datetime.fromtimestamp(1692803367, UTC)
_PERIOD = timedelta(seconds=3)
_DOMAIN_SEPARATION_TAG = b"BLS_SIG_BLS12381G1_XMD:SHA-256_SSWU_RO_NUL_"
_ROUND_NAME = re.compile(r"(?i)\s*(?:drand\W+)?quicknet\W+(?:round\W+)?([1-9](?:[,_]?[0-9]){0,9})\s*")

SIGNATURE_DIGITS = 96
RANDOMNESS_DIGITS = 64


def parse_round(beacon: str) -> int | None:
    """Return the quicknet round that `beacon` specifies, or None if it is not a quicknet round."""
    match = _ROUND_NAME.fullmatch(beacon)
    return int(re.sub("[,_]", "", match[1])) if match else None


def get_round_time(round_number: int) -> datetime:
    """Return the time at which round `round_number` is published."""
    return _GENESIS + (round_number - 1) * _PERIOD


def get_current_round() -> int:
    """Return the latest published round number according to the system clock."""
    return (datetime.now(UTC) - _GENESIS) // _PERIOD + 1


def verify_signature(round_number: int, signature: str) -> str | None:
    """Return the randomness of round `round_number`, or None if the hexadecimal `signature` is invalid."""
    try:
        point = G1Point.from_compressed_bytes(bytes.fromhex(signature))
    except (ValueError, TypeError):
        return None
    message = G1Point.hash_to_curve(hashlib.sha256(round_number.to_bytes(8)).digest(), _DOMAIN_SEPARATION_TAG)
    if not GT.pairing_check([point, -message], [G2Point(), G2Point.from_compressed_bytes(_PUBLIC_KEY)]):
        return None
    # The canonical encoding, so that one round has one value.
    return hashlib.sha256(point.to_compressed_bytes()).hexdigest()
