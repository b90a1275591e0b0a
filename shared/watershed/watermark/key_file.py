"""Reads and writes key files. A directory has one `NAME.key` per owner, and one copy of each tokenizer."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from functools import cache
from pathlib import Path

from watershed import plugins
from watershed.common.atomic_files import create_private_file
from watershed.common.digests import digest_json
from watershed.common.tokenizer import KeyTokenizer
from watershed.errors import WatershedError, check_format_version
from watershed.watermark.key import Key

FORMAT_VERSION = 2
_MAX_FILE_BYTES = 1 << 16
_MAX_STEM_BYTES = 150
_UNSAFE_CHARACTER_PATTERN = re.compile(r'^[.\s]|[\x00-\x1f/\\:*?"<>|]')


def get_key_path(directory: Path, owner: str) -> Path:
    """Return the path of the key file of `owner` in `directory`.

    A name that is too long, is not a portable file name or would resolve outside `directory` is sanitized,
    and a digest is appended to keep it unique.
    """
    sanitized_name = _UNSAFE_CHARACTER_PATTERN.sub("_", owner)
    stem = sanitized_name.encode()[:_MAX_STEM_BYTES].decode(errors="ignore")
    if stem != owner:
        stem = f"{stem}-{digest_json(owner)[:8]}"
    return directory / f"{stem}.key"


def _get_tokenizer_path(directory: Path, digest: str) -> Path:
    return directory / f"tokenizer-{digest[:16]}.json"


def _make_key_exists_error(path: Path) -> WatershedError:
    return WatershedError(
        f"The key file {path} already exists and is never overwritten, because detecting its watermark "
        "requires it. Specify another owner name or output directory."
    )


def _compute_fingerprint(key: Key, content: Mapping[str, object]) -> str:
    """Return the fingerprint of the key file `content`, computed only from its stored fields.

    Format version 2 covers every field. Version 1 covers neither `owner` nor `benchmark`.
    """
    if content["format_version"] == 1:
        return key.compute_fingerprint(content["scheme"], content["params"], content["tokenizer_sha256"])
    return key.compute_fingerprint({name: value for name, value in content.items() if name != "fingerprint"})


def _serialize_key(key: Key, keep_fingerprint: bool) -> bytes:
    if keep_fingerprint and key.path:
        return key.path.read_bytes()
    content = {
        # A key with no file has the fingerprint of format version 1.
        "format_version": 1 if keep_fingerprint else FORMAT_VERSION,
        "owner": key.owner,
        "secret": key.secret.hex(),
        "scheme": key.scheme_name,
        "params": key.scheme.model_dump(),
        "model": key.model,
        "tokenizer_sha256": key.tokenizer.digest,
        "benchmark": key.benchmark,
    }
    content["fingerprint"] = _compute_fingerprint(key, content)
    return json.dumps(content, indent=2).encode() + b"\n"


def write_keys(keys: Sequence[Key], directory: Path, *, keep_fingerprints: bool = False) -> list[Path]:
    """Write `keys` and their tokenizers to `directory` with mode 0600, and return the paths of the keys.

    With `keep_fingerprints` the files are copies of keys that are in use, and otherwise they are new keys.
    If one of the key files exists, raise `WatershedError` before writing anything.
    """
    paths = [get_key_path(directory, key.owner) for key in keys]
    for path in paths:
        if path.exists():
            raise _make_key_exists_error(path)
    directory.mkdir(0o700, parents=True, exist_ok=True)
    for tokenizer in {key.tokenizer for key in keys}:
        create_private_file(_get_tokenizer_path(directory, tokenizer.digest), tokenizer.data)
    for key, path in zip(keys, paths, strict=True):
        if not create_private_file(path, _serialize_key(key, keep_fingerprints)):
            raise _make_key_exists_error(path)
    return paths


def read_keys(paths: Iterable[Path], tokenizer_directories: Sequence[Path] = ()) -> list[Key]:
    """Return the distinct keys in `paths`, which are key files or directories of key files.

    A key's tokenizer is read from the key's directory, or else from one of `tokenizer_directories`.
    """
    key_files = []
    for path in paths:
        matching_files = _list_key_files(path)
        if not matching_files:
            raise WatershedError(f"There is no key at {path}. Check the path, or run `watershed keygen`.")
        key_files += matching_files
    if not key_files:
        raise WatershedError("No key was specified. Pass a key file or a directory of key files to --key.")
    read_tokenizer = cache(KeyTokenizer.read)

    def load_tokenizer(key_file: Path, digest: str) -> KeyTokenizer:
        directories = (key_file.parent, *tokenizer_directories)
        candidate_paths = [_get_tokenizer_path(directory, digest) for directory in directories]
        tokenizer_path = next(filter(Path.is_file, candidate_paths), candidate_paths[0])
        if not tokenizer_path.is_file() or read_tokenizer(tokenizer_path).digest != digest:
            raise WatershedError(
                f"The tokenizer file {tokenizer_path} of the key {key_file} is missing or does not match its "
                "digest. Copy it from the directory in which the key was created."
            )
        return read_tokenizer(tokenizer_path)

    keys = (_read_key_file(key_file, load_tokenizer) for key_file in key_files)
    keys_by_fingerprint = {key.fingerprint: key for key in keys}
    return list(keys_by_fingerprint.values())


def check_not_benchmark_key(key: Key) -> None:
    """Raise `WatershedError` if `key` is a benchmark key, whose secret is public."""
    if key.benchmark:
        raise WatershedError(
            f"The key of {key.owner} is derived from a benchmark's seed, so its secret is public. Run "
            "`watershed keygen` to generate a secret key."
        )


def find_keys(paths: Iterable[Path], fingerprints: Set[str], tokenizer: KeyTokenizer) -> dict[str, Key]:
    """Return the keys in `paths` that have one of `fingerprints`, by fingerprint. Missing keys are omitted.

    The caller provides `tokenizer`, which is too large to be stored with the keys in a Kubernetes Secret.
    A key that was created for another tokenizer gets a placeholder that has only the digest.
    """
    if not fingerprints:
        return {}

    def get_tokenizer(_: Path, digest: str) -> KeyTokenizer:
        return tokenizer if digest == tokenizer.digest else KeyTokenizer(digest, b"")

    keys = (_read_key_file(key_file, get_tokenizer) for path in paths for key_file in _list_key_files(path))
    return {key.fingerprint: key for key in keys if key.fingerprint in fingerprints}


def _list_key_files(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(path.glob("*.key"))
    return [path] if path.exists() else []


def _read_key_file(path: Path, load_tokenizer: Callable[[Path, str], KeyTokenizer]) -> Key:
    """Return the key at `path`, and verify its fingerprint. `load_tokenizer` takes `path` and a digest."""
    try:
        with path.open("rb") as file:
            content = json.loads(file.read(_MAX_FILE_BYTES))
        check_format_version(f"The key {path}", content["format_version"], FORMAT_VERSION)
        key = Key(
            owner=content["owner"],
            secret=bytes.fromhex(content["secret"]),
            scheme_name=content["scheme"],
            scheme=plugins.load("schemes", content["scheme"]).model_validate(content["params"]),
            model=content["model"],
            tokenizer=load_tokenizer(path, content["tokenizer_sha256"]),
            benchmark=content["benchmark"],
            path=path,
            stored_fingerprint=content["fingerprint"],
        )
        if _compute_fingerprint(key, content) == content["fingerprint"]:
            return key
    except (ValueError, KeyError, TypeError, RecursionError):
        pass  # The exception could quote the secret, so it is not chained.
    raise WatershedError(f"{path} is not a key file, or was changed. Restore it from a backup.")
