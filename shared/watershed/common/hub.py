"""Resolves models on the Hugging Face Hub or on disk, and pins them to a commit or digest."""

import json
import re
from collections.abc import Set
from contextlib import suppress
from pathlib import Path

import httpx2
from huggingface_hub import HfApi, hf_hub_download, parse_local_safetensors_file_metadata
from huggingface_hub.errors import (
    EntryNotFoundError,
    HfHubHTTPError,
    LocalEntryNotFoundError,
    NotASafetensorsRepoError,
    SafetensorsParsingError,
)

from watershed.common.digests import digest_file, digest_json
from watershed.contracts.v1.stages_pb2 import ModelRef
from watershed.errors import TransientError, WatershedError

DEFAULT_REWRITER = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
DEFAULT_GATE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEFAULT_ENTAILMENT_MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
DEFAULT_EMBEDDER = "sentence-transformers/all-mpnet-base-v2"

MODEL_FILE_SUFFIXES = {".json", ".safetensors", ".jinja", ".txt", ".model"}
CONFIG_FILE_NAMES = {"config.json", "adapter_config.json"}

# Matches a parameter count in a model's name, such as "-8B" or "_135m".
_SIZE_PATTERN = re.compile(r"(?i)[-_](?P<number>\d+(?:\.\d+)?)(?P<unit>[bm])\b")
_SIZE_UNITS = {"b": 1e9, "m": 1e6}


def resolve_model(name: str, base_directory: Path) -> ModelRef:
    """Return an unpinned reference to the model `name`.

    `name` is a directory, absolute or relative to `base_directory`. Otherwise it is a Hub id.
    """
    directory = (base_directory / Path(name).expanduser()).resolve()
    return ModelRef(name=str(directory) if directory.is_dir() else name)


def pin_model(name: str, base_directory: Path) -> ModelRef:
    """Return a reference to the model `name`, whose revision is a Hub commit or a digest of its local files.

    A relative directory is resolved against `base_directory`.
    """
    model = resolve_model(name, base_directory)
    if not is_local_model(model):
        return pin_hub_model(name)
    directory = fetch_model_file(model, "config.json").parent
    # Some paraphrasers are published only in torch's `.bin` format.
    paths = list_model_files(directory, MODEL_FILE_SUFFIXES | {".bin"})
    digests = {relative_path: digest_file(path) for relative_path, path in paths.items()}
    return ModelRef(name=model.name, revision=digest_json(digests))


def pin_model_with_adapter(name: str) -> tuple[ModelRef, dict[str, Path]]:
    """Return the pinned base model of the adapter `name`, and the adapter's files by file name.

    If `name` is a full model, return that model, pinned, and no files.
    """
    try:
        adapter = resolve_model(name, Path())
        config_path = fetch_model_file(adapter, "adapter_config.json")
    except WatershedError:
        return pin_model(name, Path()), {}
    try:
        adapter_config = json.loads(config_path.read_bytes())
        base_model = pin_model(adapter_config["base_model_name_or_path"], Path())
    except (ValueError, KeyError, TypeError) as error:
        raise WatershedError(
            f"{config_path} does not specify a valid base model. Set base_model_name_or_path in that file."
        ) from error
    if not is_local_model(base_model):
        base_model.revision = adapter_config.get("revision") or base_model.revision
    weights_path = fetch_model_file(adapter, "adapter_model.safetensors")
    return base_model, {path.name: path for path in (config_path, weights_path)}


def pin_hub_model(name: str) -> ModelRef:
    """Return a reference to the Hub model `name` at its current commit."""
    config_path = _download_file(ModelRef(name=name), "config.json")
    # The Hub's cache stores each file in a directory named after its commit.
    return ModelRef(name=name, revision=config_path.parent.name)


def pin_dataset(name: str) -> str:
    """Return the current commit of the Hub data set `name`."""
    try:
        return str(HfApi().dataset_info(name).sha)
    except (httpx2.HTTPError, OSError, ValueError) as error:
        raise WatershedError(
            f"The data set {name!r} cannot be read from the Hub. Check the name, the network and HF_TOKEN, "
            "or download its files and specify their path."
        ) from error


def count_parameters(model: ModelRef) -> int:
    """Return the number of parameters of `model`, from the headers of its safetensors files.

    If the headers cannot be read, return the size in the model's name, such as 8B, or 0 if it has none.
    """
    with suppress(httpx2.HTTPError, OSError, ValueError, NotASafetensorsRepoError, SafetensorsParsingError):
        if is_local_model(model):
            headers = map(parse_local_safetensors_file_metadata, Path(model.name).glob("*.safetensors"))
            return sum(sum(header.parameter_count.values()) for header in headers)
        if model.revision:
            metadata = HfApi().get_safetensors_metadata(model.name, revision=model.revision)
            return sum(metadata.parameter_count.values())
    size_match = _SIZE_PATTERN.search(model.name)
    if size_match is None:
        return 0
    return round(float(size_match["number"]) * _SIZE_UNITS[size_match["unit"].lower()])


def list_model_files(directory: Path, suffixes: Set[str] = MODEL_FILE_SUFFIXES) -> dict[str, Path]:
    """Return the files under `directory` that have one of `suffixes`, keyed by relative POSIX path."""
    paths = (path for path in directory.rglob("*") if path.suffix in suffixes and path.is_file())
    return {path.relative_to(directory).as_posix(): path for path in paths}


def is_local_model(model: ModelRef) -> bool:
    """Return whether `model` refers to a local directory, as opposed to a Hub id."""
    return Path(model.name).is_absolute()


def get_hub_revision(model: ModelRef) -> str | None:
    """Return the Hub commit of `model`, or None if it is local or unpinned."""
    if is_local_model(model):
        return None
    return model.revision or None


def fetch_model_file(model: ModelRef, filename: str) -> Path:
    """Return the local path of the file `filename` of `model`, downloading it from the Hub if necessary."""
    if not is_local_model(model):
        return _download_file(model, filename)
    path = Path(model.name, filename)
    if path.is_file():
        return path
    if path.parent.is_dir():
        raise _make_missing_file_error(model, filename)
    raise WatershedError(_format_unknown_model(model, "Check the path."))


def _download_file(model: ModelRef, filename: str) -> Path:
    try:
        return Path(hf_hub_download(model.name, filename, revision=model.revision or None))
    except LocalEntryNotFoundError as error:
        message = _format_unknown_model(model, "Check the name and the network connection.")
        raise TransientError(message) from error
    except EntryNotFoundError as error:
        raise _make_missing_file_error(model, filename) from error
    except (HfHubHTTPError, ValueError) as error:
        message = _format_unknown_model(model, "Check the name; for a gated model, set HF_TOKEN.")
        raise WatershedError(message) from error


def _make_missing_file_error(model: ModelRef, filename: str) -> WatershedError:
    return WatershedError(f"The model {model.name!r} has no {filename}. Use a model saved by transformers.")


def _format_unknown_model(model: ModelRef, hint: str) -> str:
    return f"The model {model.name!r} is neither a directory nor a Hub model that you can read. {hint}"
