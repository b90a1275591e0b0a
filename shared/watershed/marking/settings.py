"""Loads and validates the key, the glossary and the gate's settings for marking."""

from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from watershed.common.fields import Precision
from watershed.errors import WatershedError, format_suggestion
from watershed.marking.substitution import SubstitutionSettings
from watershed.substitution.glossary import read_glossary
from watershed.watermark.key import Key
from watershed.watermark.key_file import check_not_benchmark_key, read_keys


def load_marking_key(path: Path, tokenizer_directories: Sequence[Path] = ()) -> Key:
    """Return the key in the file at `path`, which must not be a benchmark key.

    Its tokenizer file is in the same directory, or else in one of `tokenizer_directories`.
    """
    if path.is_dir():
        raise WatershedError(f"--key must be a key file, got the directory {path}.")
    (key,) = read_keys([path], tokenizer_directories)
    check_not_benchmark_key(key)
    return key


def check_precision(precision: str) -> None:
    """Raise `WatershedError` unless `precision` is one that a model can run in."""
    precisions = get_args(Precision)
    if precision not in precisions:
        raise WatershedError(f"Unknown precision {precision!r}. {format_suggestion(precision, precisions)}")


def check_glossary_supported(key: Key, glossary_path: Path | None) -> None:
    """Raise `WatershedError` if `glossary_path` is set and `key` has a rewriting scheme."""
    if glossary_path and not key.uses_sites:
        raise WatershedError(
            f"--glossary requires a substitution key, but {key.path} has the scheme {key.scheme_name!r}. "
            "Omit --glossary, or generate a new key."
        )


def load_substitution_settings(
    key: Key, glossary_path: Path | None, model: str | None, precision: str
) -> SubstitutionSettings:
    """Return the settings of `key` with the glossary at `glossary_path`.

    The gate runs `model`, or else the key's model, in `precision`.
    """
    return SubstitutionSettings(key, read_glossary(glossary_path), model or key.model, precision)
