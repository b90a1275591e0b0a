"""Checks a submission against the operator's allowlists and limits, and pins its sources."""

import re
import secrets
import tempfile
import time
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

from watershed import plugins
from watershed.benchmark.sources import ModelFiles, SourceResolver, pin_sources
from watershed.benchmark.spec import Cell, Spec
from watershed.benchmark.spec.data import estimate_background_rows
from watershed.cluster.s3_store import S3Store
from watershed.cluster.settings import Settings
from watershed.common import hub
from watershed.contracts.v1.coordinator_pb2 import SubmitRequest
from watershed.contracts.v1.run_pb2 import RUN_STATE_RUNNING, RunStatus, StoredRun
from watershed.contracts.v1.stages_pb2 import ModelRef
from watershed.contracts.v1.task_pb2 import Artifact
from watershed.errors import WatershedError, format_suggestion
from watershed.execution.store import check_relative_path

# A task that has every shard and file as an input must fit in one Kafka message.
MAX_SHARDS = 20_000
MAX_FILES = 2_000


def admit_submission(
    request: SubmitRequest, store: S3Store, settings: Settings, scratch_directory: Path
) -> StoredRun:
    """Return a new run for `request`, or raise `WatershedError` if the operator's `settings` forbid it.

    Every upload that `request` refers to must be in the tenant's `store`. Temporary files are written under
    `scratch_directory`.
    """
    spec = Spec.from_json(request.spec_json)
    _check_file_count(spec, request)
    _check_shard_count(spec)
    for cell in spec.cells.values():
        _check_cell_allowed(cell, settings)
    resolver = _UploadResolver(
        corpus_uploads=dict(zip(spec.files, request.corpus, strict=True)),
        model_uploads={name: model.files for name, model in request.models.items()},
        store=store,
        settings=settings,
        scratch_directory=scratch_directory,
    )
    sources = pin_sources(spec, resolver)
    status = create_run_status(spec.name)
    return StoredRun(tenant=store.tenant, status=status, spec_json=spec.to_json(), sources=sources)


@dataclass(frozen=True)
class _UploadResolver(SourceResolver):
    """Resolves names to the tenant's uploads, or to Hub repositories on the operator's allowlists.

    It never treats a name as a path on the coordinator's file system.
    """

    # Both are keyed by the name that the spec uses.
    corpus_uploads: Mapping[str, Artifact]
    model_uploads: Mapping[str, ModelFiles]
    store: S3Store
    settings: Settings
    scratch_directory: Path

    def resolve_file(self, name: str) -> Artifact:
        artifact = self.corpus_uploads[name]
        check_uploaded(self.store, name, artifact, "corpus")
        return artifact

    def resolve_model(self, name: str) -> ModelRef | ModelFiles:
        if name in self.model_uploads:
            return self._validate_model_upload(name, {"config.json"})
        check_allowlist("model", name, self.settings.models)
        return hub.pin_hub_model(name)

    def resolve_weights(self, name: str) -> ModelFiles:
        return self._validate_model_upload(name, hub.CONFIG_FILE_NAMES)

    def resolve_tokenizer(self, name: str, model: ModelRef) -> Artifact:
        if name not in self.model_uploads:
            return self.store.put(hub.fetch_model_file(model, "tokenizer.json"), "public")
        files = self.model_uploads[name]
        if "tokenizer.json" not in files:
            raise WatershedError(
                f"The rewriter {name!r} has no tokenizer.json. Specify a model that was saved by "
                "transformers."
            )
        with tempfile.TemporaryDirectory(dir=self.scratch_directory) as directory:
            self.store.fetch({"tokenizer.json": files["tokenizer.json"]}, Path(directory))
            return self.store.put(Path(directory, "tokenizer.json"), "public")

    def resolve_dataset(self, name: str) -> str:
        check_allowlist("data set", name, self.settings.datasets)
        return hub.pin_dataset(name)

    def _validate_model_upload(self, name: str, config_filenames: Set[str]) -> ModelFiles:
        files = self.model_uploads.get(name, {})
        check_model_files(self.store, self.settings, name, files, config_filenames)
        return files


def create_run_status(name: str) -> RunStatus:
    """Return the status of a new run with `name` and a random id."""
    return RunStatus(id=secrets.token_hex(8), name=name, state=RUN_STATE_RUNNING, submitted=time.time())


def check_model_files(
    store: S3Store, settings: Settings, name: str, files: ModelFiles, config_filenames: Set[str]
) -> None:
    """Raise `WatershedError` unless `settings` allow the `files` of the model `name`, and `store` has them.

    They must include one of `config_filenames`.
    """
    check_model_uploads(settings)
    has_config = any(filename in files for filename in config_filenames)
    has_only_allowed_suffixes = all(PurePath(path).suffix in hub.MODEL_FILE_SUFFIXES for path in files)
    if not has_config or not has_only_allowed_suffixes:
        suffixes = ", ".join(sorted(hub.MODEL_FILE_SUFFIXES))
        raise WatershedError(
            f"The model {name!r} needs a config.json, and all its files must have one of the suffixes "
            f"{suffixes}."
        )
    for path, artifact in files.items():
        check_relative_path(path)
        check_uploaded(store, path, artifact, "uploads")


def has_valid_digest(artifact: Artifact) -> bool:
    """Return whether the digest of `artifact` can safely become part of an object key."""
    return bool(re.fullmatch("[0-9a-f]{64}", artifact.digest))


def check_uploaded(store: S3Store, name: str, artifact: Artifact, expected_shelf: str) -> None:
    """Raise `WatershedError` unless `store` has `artifact`, the file `name`, on `expected_shelf`."""
    if artifact.shelf != expected_shelf or not has_valid_digest(artifact) or not store.has_artifact(artifact):
        raise WatershedError(f"{name} has not been uploaded with this token. Run the command again.")


def check_model_uploads(settings: Settings) -> None:
    """Raise `WatershedError` if `settings.model_uploads` is false."""
    if not settings.model_uploads:
        raise WatershedError(
            "Model uploads are disabled on this cluster. Specify a Hub model from the allowlist, or ask the "
            f"operator to set WATERSHED_MODEL_UPLOADS. {format_suggestion('', settings.models)}"
        )


def _check_file_count(spec: Spec, request: SubmitRequest) -> None:
    if len(request.corpus) != len(spec.files):
        raise WatershedError(
            f"Each path in the spec needs an uploaded file, got {len(request.corpus):,} files for "
            f"{len(spec.files):,} paths. Use `watershed submit`."
        )
    file_count = len(request.corpus) + sum(len(model.files) for model in request.models.values())
    if file_count > MAX_FILES:
        raise WatershedError(
            f"The run uploads {file_count:,} files, which exceeds the limit of {MAX_FILES:,}. Set "
            "corpus.path to the directory that contains the corpus files."
        )


def _check_shard_count(spec: Spec) -> None:
    for cell in spec.cells.values():
        owner_count = cell.owners.owner_count
        owner_rows = owner_count * (cell.splits.train + cell.splits.held_out)
        background_rows = estimate_background_rows(cell.splits, owner_count)
        row_count = (owner_rows + background_rows) * len(spec.cells)
        min_shard_size = (row_count + MAX_SHARDS - 1) // MAX_SHARDS
        if cell.shard_size < min_shard_size:
            raise WatershedError(
                f"With shard_size {cell.shard_size}, the run exceeds the limit of {MAX_SHARDS:,} shards. "
                f"Raise shard_size to at least {min_shard_size}."
            )


def _check_cell_allowed(cell: Cell, settings: Settings) -> None:
    for url in cell.urls:
        if url not in settings.servers:
            raise WatershedError(
                f"The server allowlist does not contain {url}. {format_suggestion(url, settings.servers)}"
            )
    if cell.utility:
        for task in cell.utility.tasks:
            check_allowlist("utility task", task, settings.utility_tasks)
    if cell.watermark.run_tests:
        raise make_unsafe_feature_error("watermark.run_tests")
    if cell.utility and cell.utility.folder:
        raise make_unsafe_feature_error("utility.folder")
    if plugins.is_bridged(cell.watermark.scheme):
        raise make_unsafe_feature_error(f"The MarkLLM scheme {cell.watermark.scheme!r}")


def make_unsafe_feature_error(feature: str) -> WatershedError:
    """Return the error for a submission that uses `feature`, which no cluster allows."""
    return WatershedError(
        f"{feature} is not allowed on a cluster, because it permits code execution or file access on a "
        "worker. Use `watershed run`, or omit --cluster."
    )


def check_allowlist(kind: str, name: str, patterns: Sequence[str]) -> None:
    """Raise `WatershedError` unless `name` is a valid Hub id that matches one of the glob `patterns`."""
    is_hub_id = re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name)
    if not is_hub_id or not any(fnmatchcase(name, pattern) for pattern in patterns):
        raise WatershedError(
            f"The {kind} allowlist does not contain {name!r}. {format_suggestion(name, patterns)}"
        )
