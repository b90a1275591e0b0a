"""Pins the files, models and data sets that a spec references to content digests or Hub commits."""

import glob
import shutil
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from watershed.benchmark.spec import Spec
from watershed.common import hub
from watershed.common.digests import digest_json
from watershed.common.temporary import private_temporary_directory
from watershed.contracts.v1.run_pb2 import Sources
from watershed.contracts.v1.stages_pb2 import ModelRef
from watershed.contracts.v1.task_pb2 import Artifact
from watershed.corpus import check_format, is_hidden
from watershed.errors import WatershedError

_COPY_BUFFER_BYTES = 1 << 20

# The stored files of a model directory, by relative path.
ModelFiles = Mapping[str, Artifact]


class SourceResolver(ABC):
    """Resolves each name in a spec to immutable content, or raises `WatershedError`."""

    @abstractmethod
    def resolve_file(self, name: str) -> Artifact:
        """Return the stored content of the file, directory or glob pattern `name`."""

    @abstractmethod
    def resolve_model(self, name: str) -> ModelRef | ModelFiles:
        """Return a pinned reference to the model `name`, or its files if they were uploaded."""

    @abstractmethod
    def resolve_weights(self, name: str) -> ModelFiles:
        """Return the stored files of the model or adapter in the directory `name`."""

    @abstractmethod
    def resolve_tokenizer(self, name: str, model: ModelRef) -> Artifact:
        """Return the stored tokenizer.json of the rewriter `name`, which is pinned as `model`."""

    @abstractmethod
    def resolve_dataset(self, name: str) -> str:
        """Return the current commit of the Hub data set `name`."""


def pin_sources(spec: Spec, resolver: SourceResolver) -> Sources:
    """Return every source that `spec` references, pinned to a digest or commit by `resolver`."""
    sources = Sources()
    for name in spec.files:
        sources.corpus[name].CopyFrom(resolver.resolve_file(name))
    for name in spec.models:
        model = resolver.resolve_model(name)
        if isinstance(model, ModelRef):
            sources.models[name].CopyFrom(model)
        else:
            _add_uploaded_model(sources, name, model)
    for name in spec.weights:
        _add_uploaded_model(sources, format_weights_name(name), resolver.resolve_weights(name))
    for name in spec.rewriters:
        sources.tokenizers[name].CopyFrom(resolver.resolve_tokenizer(name, sources.models[name]))
    for name in spec.datasets:
        sources.datasets[name] = resolver.resolve_dataset(name)
    return sources


@dataclass(frozen=True)
class LocalResolver(SourceResolver):
    """Resolves names against the local file system and the Hub."""

    # The directory that the spec's paths are relative to.
    base_directory: Path
    # Stores a file on a shelf.
    upload_file: Callable[[Path, str], Artifact]
    # If set, it receives the error message of each unreadable source, which then resolves to a placeholder.
    on_error: Callable[[str], None] | None = None

    def resolve_file(self, name: str) -> Artifact:
        with self._report_errors(), pack_as_single_file(name, self.base_directory) as path:
            return self.upload_file(path, "corpus")
        return Artifact(digest=name)

    def resolve_model(self, name: str) -> ModelRef:
        with self._report_errors():
            return hub.pin_model(name, self.base_directory)
        return ModelRef(name=name)

    def resolve_weights(self, name: str) -> ModelFiles:
        with self._report_errors():
            paths = find_weight_files(name, self.base_directory)
            return {filename: self.upload_file(path, "uploads") for filename, path in paths.items()}
        return {"config.json": Artifact(digest=name)}

    def resolve_tokenizer(self, name: str, model: ModelRef) -> Artifact:
        # A model without a revision is a placeholder, whose error has already been reported.
        if model.revision:
            with self._report_errors():
                return self.upload_file(hub.fetch_model_file(model, "tokenizer.json"), "public")
        return Artifact(digest=name)

    def resolve_dataset(self, name: str) -> str:
        with self._report_errors():
            return hub.pin_dataset(name)
        return ""

    @contextmanager
    def _report_errors(self) -> Iterator[None]:
        """Suppress a `WatershedError` and pass its message to `on_error`, if that is set."""
        try:
            yield
        except WatershedError as error:
            if self.on_error is None:
                raise
            self.on_error(str(error))


def format_weights_name(directory: str) -> str:
    """Return the key in `Sources.models` of the weights in `directory`.

    It differs from `directory`, because the spec may also name that directory as a model.
    """
    return f"weights of {directory}"


def _add_uploaded_model(sources: Sources, name: str, files: ModelFiles) -> None:
    revision = digest_json({path: artifact.digest for path, artifact in files.items()})
    for path, artifact in files.items():
        sources.uploads[f"uploads/{revision}/{path}"].CopyFrom(artifact)
    sources.models[name].CopyFrom(ModelRef(name="upload", revision=revision))


def list_source_artifacts(sources: Sources) -> list[Artifact]:
    """Return every stored artifact that `sources` refers to."""
    return [
        *sources.corpus.values(),
        *sources.uploads.values(),
        *sources.tokenizers.values(),
        *sources.inputs,
    ]


def find_weight_files(name: str, base_directory: Path) -> dict[str, Path]:
    """Return the files of the model or adapter at `name` under `base_directory`, by relative path."""
    directory = base_directory / Path(name).expanduser()
    files = hub.list_model_files(directory)
    if not hub.CONFIG_FILE_NAMES & files.keys():
        raise WatershedError(
            f"{directory} has no config.json or adapter_config.json. Specify the directory of a saved model "
            "or adapter, such as models/trained."
        )
    return files


@contextmanager
def pack_as_single_file(name: str, base_directory: Path) -> Iterator[Path]:
    """Yield the path of a single file with the content of `name`, which is relative to `base_directory`.

    A directory or a glob pattern's matches are packed into a temporary zip archive.
    """
    expanded_name = Path(name).expanduser()
    path = base_directory / expanded_name
    if path.is_dir():
        entries = {entry.relative_to(path).as_posix(): entry for entry in path.rglob("*")}
    elif "*" in name and not path.exists():
        matches = sorted(glob.glob(str(expanded_name), root_dir=base_directory))  # noqa: PTH207
        entries = {
            f"{index}/{Path(match).name}": base_directory / match for index, match in enumerate(matches)
        }
    else:
        check_format(path)
        yield path
        return
    files = {member: entry for member, entry in entries.items() if entry.is_file() and not is_hidden(member)}
    if not files:
        raise WatershedError(f"No files match {path}. Check the path or glob pattern.")
    with private_temporary_directory() as directory:
        archive_path = directory / "corpus.zip"
        _write_reproducible_zip(archive_path, files)
        yield archive_path


def _write_reproducible_zip(archive_path: Path, files: Mapping[str, Path]) -> None:
    """Write `files` to a zip archive whose bytes depend on only their member names and content."""
    with zipfile.ZipFile(archive_path, "w") as archive:
        for member, path in sorted(files.items()):
            with (
                path.open("rb") as source,
                archive.open(zipfile.ZipInfo(member), "w", force_zip64=True) as target,
            ):
                shutil.copyfileobj(source, target, _COPY_BUFFER_BYTES)
