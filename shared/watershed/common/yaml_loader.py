"""Reads a spec from YAML, and reports every validation error with its line number."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import yaml

from watershed.common.validation import FieldPath, SpecValidationError, format_field_path
from watershed.errors import WatershedError

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000
MAX_DEPTH = 16

_SpecT = TypeVar("_SpecT")


def read_yaml(path: Path, parse: Callable[[object], _SpecT]) -> _SpecT:
    """Load the YAML file at `path`, and return the result of calling `parse` on its data.

    If `parse` raises `SpecValidationError`, raise a `WatershedError` with the line of each invalid field.
    """
    data, line_numbers = _load_with_line_numbers(path)
    try:
        return parse(data)
    except SpecValidationError as error:
        located_errors = sorted(
            (_find_line_number(field_path, line_numbers), format_field_path(field_path), message)
            for field_path, message in error.field_errors
        )
        lines = (f"{path}:{number}: {field}: {message}" for number, field, message in located_errors)
        raise WatershedError("\n".join(lines)) from error


def _load_with_line_numbers(path: Path) -> tuple[object, dict[FieldPath, int]]:
    if not path.is_file():
        raise WatershedError(f"The spec file {path} does not exist. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise WatershedError(f"{path} exceeds the spec size limit of {MAX_BYTES:,} bytes. Check the path.")
    try:
        source = path.read_bytes()
        line_numbers = _index_line_numbers(path, yaml.compose(source, yaml.SafeLoader))
        return yaml.safe_load(source), line_numbers
    except yaml.MarkedYAMLError as error:
        line_number = error.problem_mark.line + 1 if error.problem_mark else 1
        raise WatershedError(f"{path}:{line_number}: the file is not valid YAML: {error.problem}.") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise WatershedError(f"{path} is not valid UTF-8 YAML: {str(error).splitlines()[0]}.") from error


def _find_line_number(field_path: FieldPath, line_numbers: dict[FieldPath, int]) -> int:
    """Return the line of `field_path` or, if the file omits that field, of its nearest ancestor."""
    while field_path not in line_numbers:
        field_path = field_path[:-1]
    return line_numbers[field_path]


def _index_line_numbers(path: Path, root: yaml.Node | None) -> dict[FieldPath, int]:
    """Return the line of every field under `root`. Raise for a duplicate key or an exceeded limit."""
    line_numbers: dict[FieldPath, int] = {(): 1}
    for field_path, line_number in _iterate_fields(root, ()):
        if field_path in line_numbers:
            raise WatershedError(
                f"{path}:{line_number}: {field_path[-1]} is already on line {line_numbers[field_path]}. "
                "Remove the duplicate key."
            )
        if len(line_numbers) > MAX_VALUES or len(field_path) > MAX_DEPTH:
            raise WatershedError(
                f"{path}:{line_number}: a spec may contain at most {MAX_VALUES:,} values, "
                f"nested {MAX_DEPTH} deep. Check for recursive or repeated YAML aliases."
            )
        line_numbers[field_path] = line_number
    return line_numbers


def _iterate_fields(node: yaml.Node | None, parent_path: FieldPath) -> Iterator[tuple[FieldPath, int]]:
    """Yield the path and the line number of every descendant of `node`, depth first."""
    if isinstance(node, yaml.MappingNode):
        for index, (key_node, value_node) in enumerate(node.value):
            name = key_node.value if isinstance(key_node, yaml.ScalarNode) else index
            field_path = (*parent_path, name)
            yield field_path, key_node.start_mark.line + 1
            yield from _iterate_fields(value_node, field_path)
    elif isinstance(node, yaml.SequenceNode):
        for index, item_node in enumerate(node.value):
            field_path = (*parent_path, index)
            yield field_path, item_node.start_mark.line + 1
            yield from _iterate_fields(item_node, field_path)
