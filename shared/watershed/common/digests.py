"""SHA-256 digests, and seeds derived from them."""

import hashlib
import json
from pathlib import Path


def digest_file(path: Path) -> str:
    """Return the SHA-256 of the file at `path`, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_json(*values: object) -> str:
    """Return the SHA-256 of `values` as a JSON array with sorted object keys, in hexadecimal."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def derive_seed(*values: object) -> int:
    """Return a 63-bit seed that depends only on the JSON `values`."""
    return int(digest_json(*values)[:16], 16) >> 1
