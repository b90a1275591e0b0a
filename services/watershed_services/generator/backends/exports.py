"""Exports weights to a directory shared with a model server, and records which model it must load."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from watershed.common.atomic_files import replace_file, reserve_temporary_path
from watershed.common.hub import get_hub_revision
from watershed.contracts.v1.stages_pb2 import GenerateParams

_LAUNCHER_SETTINGS_FILE = "wanted.env"
_ADAPTERS_VARIABLE = "LORA_ADAPTERS"
_MAX_RETAINED_EXPORTS = 4
# The name of an export is a SHA-256 digest.
_EXPORT_GLOB = "[0-9a-f]" * 64


@dataclass(frozen=True)
class ExpectedModel:
    """The model that a server must serve for a task."""

    # A Hub id or a directory.
    model: str
    revision: str | None
    # The directory of a LoRA adapter for `model`.
    adapter: Path | None
    # The digest that names the directory of trained weights. It is empty for the base model.
    weights_id: str

    def format_launcher_settings(self) -> list[str]:
        """Return the `NAME=value` environment variables that make TGI's launcher load this model."""
        settings = {"MODEL_ID": self.model, "REVISION": self.revision}
        if self.adapter:
            settings[_ADAPTERS_VARIABLE] = f"{self.weights_id}={self.adapter}"
        return [f"{name}={value}" for name, value in settings.items() if value]


def export_model(params: GenerateParams, input_directory: Path, export_directory: Path) -> ExpectedModel:
    """Copy the weights that `params` specifies from `input_directory` to `export_directory`.

    This also writes the launcher's settings there, and deletes the least recently used exports. The caller
    must hold the lock on `export_directory`.
    """
    expected = _export_weights(params, input_directory, export_directory)
    _write_launcher_settings(export_directory / _LAUNCHER_SETTINGS_FILE, expected)
    _delete_old_exports(export_directory)
    return expected


def _write_launcher_settings(path: Path, expected: ExpectedModel) -> None:
    """Write the settings for `expected` to `path`, unless the current settings already serve that model.

    A server with an adapter also serves its base model. It would pass the check for the base model, and a
    change to the settings would then restart it during the task.
    """
    settings = expected.format_launcher_settings()
    current_settings = path.read_text().splitlines() if path.exists() else []
    if [line for line in current_settings if not line.startswith(f"{_ADAPTERS_VARIABLE}=")] == settings:
        return
    replace_file(path, "".join(f"{line}\n" for line in settings).encode())


def _export_weights(params: GenerateParams, input_directory: Path, export_directory: Path) -> ExpectedModel:
    revision = get_hub_revision(params.model)
    adapter = None
    if params.weights_id:
        weights_directory = export_directory / params.weights_id
        _copy_if_missing(input_directory / "weights", weights_directory)
        if not (weights_directory / "adapter_config.json").exists():
            return ExpectedModel(
                str(weights_directory), revision=None, adapter=None, weights_id=params.weights_id
            )
        adapter = weights_directory

    base_model = params.model.name
    if Path(base_model).is_relative_to(input_directory):
        base_directory = export_directory / params.model.revision
        _copy_if_missing(Path(base_model), base_directory)
        base_model = str(base_directory)
    return ExpectedModel(base_model, revision, adapter, params.weights_id)


def _copy_if_missing(source: Path, target: Path) -> None:
    """Atomically copy the directory `source` to `target` unless it exists, and mark it as recently used."""
    if not target.exists():
        with reserve_temporary_path(target) as temporary_path:
            shutil.copytree(source, temporary_path, copy_function=shutil.copyfile)
            temporary_path.replace(target)
    target.touch()


def _delete_old_exports(export_directory: Path) -> None:
    oldest_first = sorted(export_directory.glob(_EXPORT_GLOB), key=lambda path: path.stat().st_mtime_ns)
    for directory in oldest_first[:-_MAX_RETAINED_EXPORTS]:
        shutil.rmtree(directory)
