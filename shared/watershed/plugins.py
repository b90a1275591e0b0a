"""Loads schemes, attacks, unlearners and stages by name, through entry points."""

import inspect
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from watershed.common.digests import digest_file
from watershed.errors import WatershedError, format_suggestion

KINDS = ("schemes", "attacks", "unlearners", "stages")
_BRIDGE_PREFIX = "markllm:"


@cache
def _get_entry_points(kind: str) -> dict[str, EntryPoint]:
    return {entry_point.name: entry_point for entry_point in entry_points(group=f"watershed.{kind}")}


def _import_bridge() -> Any:
    return import_module("watershed.schemes.markllm")


def is_bridged(scheme_name: str) -> bool:
    """Return whether `scheme_name` refers to a scheme that MarkLLM implements."""
    return scheme_name.startswith(_BRIDGE_PREFIX)


def list_plugin_names(kind: str) -> list[str]:
    """Return the sorted names of the installed plugins of `kind`, followed by any bridged schemes."""
    plugin_names = sorted(_get_entry_points(kind))
    if kind == "schemes" and find_spec("markllm"):
        plugin_names += sorted(_BRIDGE_PREFIX + algorithm for algorithm in _import_bridge().list_algorithms())
    return plugin_names


def check_plugin_name(kind: str, name: str) -> None:
    """Raise `WatershedError` unless a plugin of `kind` is installed under `name`."""
    # The first condition avoids the import of the bridge.
    if name in _get_entry_points(kind) or name in list_plugin_names(kind):
        return
    if is_bridged(name) and not find_spec("markllm"):
        raise WatershedError(f"{name} requires MarkLLM. Install it with `pip install --no-deps markllm`.")
    raise WatershedError(
        f"unknown {kind.removesuffix('s')} {name!r}. {format_suggestion(name, list_plugin_names(kind))}"
    )


def load(kind: str, name: str) -> Any:
    """Import and return the plugin `name` of `kind`: a `Stage` for a stage, and otherwise a class."""
    check_plugin_name(kind, name)
    if is_bridged(name):
        return _import_bridge().get_scheme_class(name.removeprefix(_BRIDGE_PREFIX))
    return _get_entry_points(kind)[name].load()


@cache
def digest_plugin_source(kind: str, name: str) -> str:
    """Return the digest of the file that defines the plugin `name` of `kind`.

    For a bridged scheme, the version of MarkLLM follows the digest.
    """
    source_path = Path(inspect.getfile(load(kind, name)))
    digest = digest_file(source_path)
    return f"{digest} {version('markllm')}" if is_bridged(name) else digest
