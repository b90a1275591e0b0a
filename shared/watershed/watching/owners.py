"""Loads the owners of a watch. A key or a ledger that cannot be read affects only its own owner."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from watershed.auditing.options import AuditOptions
from watershed.auditing.owners import Owner
from watershed.common.digests import digest_json
from watershed.errors import LedgerBusyError, WatershedError
from watershed.ledger.database import open_ledger, read_header
from watershed.ledger.key_state import KeyState
from watershed.watching.spec import WatchSpec, resolve_path
from watershed.watermark.key import Key
from watershed.watermark.key_file import check_not_benchmark_key, read_keys

# Reading a locked ledger blocks for several seconds, so ledgers are read concurrently.
_LEDGER_READER_COUNT = 16
_MIN_QUERIES_PER_OWNER = 2


@dataclass(frozen=True)
class WatchedOwner:
    """An owner's files and audit options. If `files` is None, `error` says why it cannot be audited."""

    name: str
    options: AuditOptions
    # Changes with the owner's key and with its options in the spec, but not with the number of owners.
    settings_digest: str = ""
    files: Owner | None = None
    # None if the ledger was locked.
    ledger_state: KeyState | None = None
    error: str = ""


@dataclass(frozen=True)
class OwnerSet:
    """The owners of one round, sorted by name."""

    owners: list[WatchedOwner]
    # A message for each key, ledger or setting that is invalid.
    errors: list[str]
    # The owner's name for each ledger path, which identifies a ledger that later becomes unreadable.
    ledger_owners: dict[str, str]


@dataclass
class _OwnerFiles:
    """The files that belong to one owner name, and the errors from reading them."""

    keys: dict[str, Key] = field(default_factory=dict)
    ledger_paths: list[Path] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    is_ledger_locked: bool = False


def load_owners(spec: WatchSpec, base_directory: Path, known_ledger_owners: Mapping[str, str]) -> OwnerSet:
    """Return the owners of `spec`, whose paths are relative to `base_directory`.

    `known_ledger_owners` is the `ledger_owners` of the previous round.
    """
    ledger_paths = _list_files(base_directory, spec.ledgers, "*.ledger")
    keys, errors = _read_keys(_list_files(base_directory, spec.keys, "*.key"), ledger_paths)
    files_by_owner: dict[str, _OwnerFiles] = defaultdict(_OwnerFiles)
    for key in keys:
        files_by_owner[key.owner].keys[key.fingerprint] = key
    owner_by_key_stem = {key.path.stem: key.owner for key in keys if key.path}
    ledger_owners = {}
    with ThreadPoolExecutor(_LEDGER_READER_COUNT) as pool:
        header_futures = [pool.submit(read_header, path) for path in ledger_paths]
        for path, future in zip(ledger_paths, header_futures, strict=True):
            path_key = str(path.absolute())
            error = future.exception()
            if error:
                name = known_ledger_owners.get(path_key, owner_by_key_stem.get(path.stem))
            else:
                name = future.result().owner
            if name is None:
                errors.append(str(error))
                continue
            ledger_owners[path_key] = name
            files = files_by_owner[name]
            files.ledger_paths.append(path)
            if isinstance(error, LedgerBusyError):
                files.is_ledger_locked = True
            elif error:
                files.errors.append(str(error))
        names = sorted(files_by_owner)
        load_owner = partial(_load_owner, spec, len(ledger_paths))
        owners = list(pool.map(load_owner, names, [files_by_owner[name] for name in names]))
    errors += [owner.error for owner in owners if owner.error and files_by_owner[owner.name].ledger_paths]
    errors += [
        f"`owners` lists {name!r}, but no key or ledger has that owner. Check the name."
        for name in spec.owners
        if name not in files_by_owner
    ]
    return OwnerSet(owners, list(dict.fromkeys(errors)), ledger_owners)


def _list_files(base_directory: Path, names: Iterable[str], pattern: str) -> list[Path]:
    """Return the distinct files in `names`, with each directory replaced by its matches of `pattern`."""
    paths_by_target: dict[Path, Path] = {}
    for name in names:
        path = resolve_path(base_directory, name)
        matching_paths = sorted(path.glob(pattern)) if path.is_dir() else []
        # An empty directory is kept, so that reading it reports an error.
        for file_path in matching_paths or [path]:
            paths_by_target.setdefault(file_path.resolve(), file_path)
    return list(paths_by_target.values())


def _read_keys(key_paths: Iterable[Path], ledger_paths: Sequence[Path]) -> tuple[list[Key], list[str]]:
    """Return the keys in `key_paths`, and an error message for each file that is not a valid key."""
    tokenizer_directories = list(dict.fromkeys(path.parent for path in ledger_paths))
    # A parsed tokenizer takes tens of megabytes, so all keys share one instance of each.
    intern_tokenizer = cache(lambda tokenizer: tokenizer)
    keys = []
    errors = []
    for path in key_paths:
        try:
            (key,) = read_keys([path], tokenizer_directories)
            keys.append(replace(key, tokenizer=intern_tokenizer(key.tokenizer)))
        except (WatershedError, OSError) as error:
            errors.append(str(error))
    return keys, errors


def _load_owner(spec: WatchSpec, ledger_count: int, name: str, files: _OwnerFiles) -> WatchedOwner:
    options = spec.get_owner_options(name)
    try:
        key, ledger_path = _select_files(name, files)
        settings_digest = digest_json(key.fingerprint, options.model_dump(mode="json"))
        if spec.max_queries and not (name in spec.owners and spec.owners[name].max_queries):
            options = options.model_copy(
                update={"max_queries": _divide_queries(spec.max_queries, ledger_count)}
            )
        ledger_state = None if files.is_ledger_locked else _read_ledger_state(ledger_path, key)
    except (WatershedError, OSError) as error:
        return WatchedOwner(name, options, error=str(error))
    return WatchedOwner(name, options, settings_digest, Owner(key, ledger_path), ledger_state)


def _select_files(name: str, files: _OwnerFiles) -> tuple[Key, Path]:
    """Return the only key and the only ledger in `files`, or raise `WatershedError`."""
    if files.errors:
        raise WatershedError(files.errors[0])
    if not files.keys:
        raise WatershedError(f"There is no readable key for the owner {name!r}. Add it to `keys`.")
    if len(files.keys) > 1:
        raise WatershedError(f"{len(files.keys)} keys have the owner {name!r}. Keep only one in `keys`.")
    if not files.ledger_paths:
        raise WatershedError(f"There is no readable ledger for the owner {name!r}. Add it to `ledgers`.")
    if len(files.ledger_paths) > 1:
        raise WatershedError(
            f"{len(files.ledger_paths)} ledgers have the owner {name!r}. Keep only the current one in "
            "`ledgers`."
        )
    (key,) = files.keys.values()
    check_not_benchmark_key(key)
    return key, files.ledger_paths[0]


def _divide_queries(max_queries: int, ledger_count: int) -> int:
    if max_queries < _MIN_QUERIES_PER_OWNER * ledger_count:
        raise WatershedError(
            f"`max_queries` must be at least {_MIN_QUERIES_PER_OWNER} for each ledger, got {max_queries} in "
            "total. Increase it."
        )
    return max_queries // ledger_count


def _read_ledger_state(path: Path, key: Key) -> KeyState | None:
    try:
        with open_ledger(path, key, writing=False) as ledger:
            return ledger.compute_state()
    except LedgerBusyError:
        return None
