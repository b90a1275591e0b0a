"""Writes a finished run to its output directory: results, report, tables, texts, keys and models."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from watershed.common.parquet import read_table
from watershed.contracts.v1.run_pb2 import Outcome
from watershed.contracts.v1.task_pb2 import Artifact
from watershed.errors import WatershedError
from watershed.execution.store import DirectoryStore, Store, prepare_artifact_path
from watershed.watermark.key_file import write_keys
from watershed.watermark.key_refs import open_keys

# The entries of the output directory that a run replaces.
_EXPORTED_NAMES = (
    "results.json",
    "report.html",
    "release.jsonl",
    "responses.jsonl",
    "tables",
    "cells",
    "keys",
    "models",
)
# These files quote unreleased originals.
_PRIVATE_FILES = frozenset({"results.json", "report.html", "responses.jsonl"})
_RESPONSE_COLUMNS = ["id", "owner", "held_out", "prompt", "text"]


def check_output_directory(output_directory: Path) -> None:
    """Raise if a run would overwrite files in `output_directory` that no previous run exported."""
    has_earlier_run = (output_directory / "store" / "lock").exists()
    for name in _EXPORTED_NAMES:
        if not has_earlier_run and (output_directory / name).exists():
            raise WatershedError(
                f"{output_directory} contains {name}, which a run would replace. Pass a different --out "
                "directory."
            )
    for path in [*output_directory.glob("keys/*.key"), *output_directory.glob("cells/*/keys/*.key")]:
        if b'"benchmark": true' not in path.read_bytes():
            raise WatershedError(
                f"{path} is not a benchmark key, and a run overwrites {path.parent}. Move the key to another "
                "directory."
            )


def iter_cells(outcome: Outcome) -> Iterator[tuple[Path, Outcome]]:
    """Yield (relative directory, outcome) for each cell. Without a grid, `outcome` is the only cell."""
    for cell in outcome.cells or [outcome]:
        directory = Path("cells", cell.name) if cell.name else Path()
        yield directory, cell


def collect_distinct_models(outcome: Outcome) -> dict[Path, Outcome.Model]:
    """Return the distinct models of `outcome`, keyed by the relative directory of their first occurrence."""
    models = {}
    seen_task_ids = set()
    for directory, cell in iter_cells(outcome):
        for model in cell.models:
            if model.lineage["task_id"] not in seen_task_ids:
                seen_task_ids.add(model.lineage["task_id"])
                models[directory / "models" / model.role] = model
    return models


def export_run(
    outcome: Outcome, store: DirectoryStore, output_directory: Path, staging_directory: Path
) -> None:
    """Export all of `outcome` from `store`, and replace the earlier exports in `output_directory`.

    The files are written to `staging_directory`, on the same file system, and then renamed.
    """
    check_output_directory(output_directory)
    write_results(outcome, store, staging_directory)
    for directory, cell in iter_cells(outcome):
        _write_keys_and_models(cell, store, staging_directory / directory)
    for name in _EXPORTED_NAMES:
        staged_path = staging_directory / name
        target_path = output_directory / name
        # A rename cannot replace a non-empty directory, and a file that this run lacks must not remain.
        if target_path.is_dir() or (target_path.exists() and not staged_path.exists()):
            target_path.rename(staging_directory / f"replaced-{name}")
        if staged_path.exists():
            staged_path.replace(target_path)


def _write_keys_and_models(cell: Outcome, store: DirectoryStore, directory: Path) -> None:
    # Only keys that derive from the seed are exported. A key with a fingerprint belongs to its owner.
    derived_keys = [key_ref for key_ref in cell.keys if not key_ref.fingerprint]
    write_keys(open_keys(derived_keys, store.get_artifact_path(cell.tokenizer), ()), directory / "keys")
    for model in cell.models:
        for name, artifact in model.files.items():
            prepare_artifact_path(directory / "models" / model.role, name).hardlink_to(
                store.get_artifact_path(artifact)
            )


def iter_result_artifacts(outcome: Outcome) -> Iterator[Artifact]:
    """Yield every artifact of `outcome` that `write_results` reads."""
    for part in (outcome, *outcome.cells):
        yield from part.files.values()
        yield from part.release
        yield from part.responses


def write_results(outcome: Outcome, store: Store, directory: Path) -> None:
    """Write all of `outcome` except its keys and models from `store` to `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory) as temporary_name:
        download_directory = Path(temporary_name)
        store.fetch(outcome.files, download_directory)
        for name in outcome.files:
            shutil.copyfile(download_directory / name, prepare_artifact_path(directory, name))
        for name, shards in {"release": outcome.release, "responses": outcome.responses}.items():
            for index, shard in enumerate(shards):
                filename = f"{name}-{index}"
                store.fetch({filename: shard}, download_directory)
                rows = read_table(download_directory / filename)
                if name == "responses":
                    rows = rows.select(_RESPONSE_COLUMNS).rename_columns({"text": "response"})
                _append_jsonl(directory / f"{name}.jsonl", rows.to_pylist())
    for cell in outcome.cells:
        write_results(cell, store, directory / "cells" / cell.name)
    for path in directory.iterdir():
        restrict_if_private(path)


def _append_jsonl(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def restrict_if_private(path: Path) -> None:
    """Set the mode of the run output `path` to 0600 if it may contain unreleased text."""
    if path.name in _PRIVATE_FILES:
        path.chmod(0o600)
