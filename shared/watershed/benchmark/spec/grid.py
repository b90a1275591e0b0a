"""Parses a spec, and expands its grid into cells."""

import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import ValidationError

from watershed.benchmark.spec.cell import Cell, GlobalFields
from watershed.common.digests import digest_json
from watershed.common.validation import FieldPath, SpecValidationError
from watershed.errors import WatershedError, format_suggestion

MAX_CELLS = 1000
MAX_OVERRIDES_PER_CELL = 200
# Bounds the recursion depth of `_apply_override`.
_MAX_PATH_SPLITS = 8
_MAX_CELL_NAME_LENGTH = 80


class _Override(NamedTuple):
    """A value that the grid assigns to one field."""

    target_path: FieldPath
    value: object
    # The location of `value` under `grid`, for error messages.
    source_path: FieldPath


class _AxisValue(NamedTuple):
    """One labelled value on an axis of the grid."""

    label: str
    overrides: list[_Override]


@dataclass(frozen=True)
class Spec:
    """A validated spec, with its grid expanded."""

    # The fields as the user wrote them, without defaults.
    raw_fields: Mapping[str, Any]
    global_fields: GlobalFields
    # Each key has the cell's label on every axis. A spec without a grid has the single key ().
    cells: Mapping[tuple[str, ...], Cell]

    @classmethod
    def parse(cls, raw_fields: object) -> "Spec":
        """Validate `raw_fields`, a decoded YAML or JSON document, and report all cells' errors at once."""
        if not isinstance(raw_fields, dict):
            raise SpecValidationError(
                [((), f"must be a mapping. {format_suggestion('', Cell.model_fields)}")]
            )
        global_fields = _parse_global_fields(raw_fields)
        axes = [_parse_axis(name, values) for name, values in global_fields.grid.items()]
        _check_grid_size(axes)
        return cls(raw_fields, global_fields, _expand_grid(raw_fields, axes))

    @classmethod
    def from_json(cls, text: str) -> "Spec":
        """Parse `text`, the output of `to_json`."""
        try:
            raw_fields = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise WatershedError("The spec is not valid JSON. Submit it with `watershed submit`.") from error
        return cls.parse(raw_fields)

    def to_json(self) -> str:
        """Serialize `raw_fields`, which exclude defaults, as a JSON object."""
        return json.dumps(self.raw_fields, default=str)

    @property
    def key_fingerprints(self) -> dict[str, str]:
        """A mapping from each key fingerprint in `watermark.keys` to its owner."""
        return {
            fingerprint: owner
            for cell in self.cells.values()
            for owner, fingerprint in cell.watermark.keys.items()
        }

    @property
    def name(self) -> str:
        """The name of the run."""
        return self.global_fields.name

    @property
    def cell_names(self) -> list[str]:
        """A directory name for each cell. The names are distinct even on a case-insensitive file system."""
        names = [_slugify_labels(labels) for labels in self.cells]
        if all(names) and len({name.lower() for name in names}) == len(names):
            return names
        return [
            f"{name}-{digest_json(labels)[:8]}".lstrip("-")
            for name, labels in zip(names, self.cells, strict=True)
        ]

    @property
    def files(self) -> list[str]:
        """The distinct input paths of all cells, except for models."""
        return _deduplicate_names(path for cell in self.cells.values() for path in cell.files)

    @property
    def models(self) -> list[str]:
        """The distinct models of all cells."""
        return _deduplicate_names(name for cell in self.cells.values() for name in cell.models)

    @property
    def rewriters(self) -> list[str]:
        """The distinct values of `watermark.model`."""
        return _deduplicate_names(cell.watermark.model for cell in self.cells.values())

    @property
    def weights(self) -> list[str]:
        """The distinct values of `start.weights`."""
        return _deduplicate_names(cell.start.weights for cell in self.cells.values())

    @property
    def datasets(self) -> list[str]:
        """The distinct Hub data sets of all cells."""
        return _deduplicate_names(
            corpus.hub_dataset for cell in self.cells.values() for corpus in cell.corpora
        )


def _deduplicate_names(names: Iterable[str | None]) -> list[str]:
    """Return the distinct non-empty `names`, in order of first occurrence."""
    return list(dict.fromkeys(name for name in names if name))


def _slugify_labels(labels: Sequence[str]) -> str:
    slug = re.sub(r"[^\w.]+", "-", "-".join(labels), flags=re.ASCII)
    return slug.strip("-.")[-_MAX_CELL_NAME_LENGTH:]


def _parse_global_fields(raw_fields: Mapping[str, Any]) -> GlobalFields:
    fields = {name: value for name, value in raw_fields.items() if name in GlobalFields.model_fields}
    try:
        return GlobalFields.model_validate(fields)
    except ValidationError as error:
        raise SpecValidationError((detail["loc"], detail["msg"]) for detail in error.errors()) from error


def _parse_axis(name: str, values: object) -> list[_AxisValue]:
    """Parse the axis `name`. `values` is a list of field values, or a mapping from labels to overrides."""
    axis_path: FieldPath = ("grid", name)
    axis: list[_AxisValue] = []
    if isinstance(values, list):
        for index, value in enumerate(values):
            label = value if isinstance(value, str) else json.dumps(value, default=str)
            axis.append(_AxisValue(label, [_parse_override(name, value, (*axis_path, index))]))
    elif isinstance(values, dict) and all(isinstance(fields, dict | None) for fields in values.values()):
        for label, fields in values.items():
            overrides = [
                _parse_override(field, value, (*axis_path, str(label), str(field)))
                for field, value in (fields or {}).items()
            ]
            axis.append(_AxisValue(str(label), overrides))
    if not axis:
        message = "give a list of values for this field, or a mapping from labels to sets of fields."
        raise SpecValidationError([(axis_path, message)])
    label_counts = Counter(axis_value.label for axis_value in axis)
    duplicates = [label for label, count in label_counts.items() if count > 1]
    if duplicates:
        raise SpecValidationError(
            [(axis_path, f"the axis value {duplicates[0]!r} is duplicated. Remove the duplicate.")]
        )
    return axis


def _parse_override(dotted_field: object, value: object, source_path: FieldPath) -> _Override:
    target_path = tuple(str(dotted_field).split(".", _MAX_PATH_SPLITS))
    if target_path[0] in GlobalFields.model_fields:
        message = f"{target_path[0]} applies to the entire spec. Move it out of the grid."
        raise SpecValidationError([(source_path, message)])
    return _Override(target_path, value, source_path)


def _check_grid_size(axes: Sequence[Sequence[_AxisValue]]) -> None:
    cell_count = math.prod(len(axis) for axis in axes)
    if cell_count > MAX_CELLS:
        # The count is not printed, because it can exceed Python's limit on the digits of an integer.
        raise SpecValidationError(
            [(("grid",), f"a grid may have {MAX_CELLS:,} cells at most. Split it into several specs.")]
        )
    override_count = sum(max(len(axis_value.overrides) for axis_value in axis) for axis in axes)
    if override_count > MAX_OVERRIDES_PER_CELL:
        message = (
            f"a cell may set at most {MAX_OVERRIDES_PER_CELL} fields, got {override_count:,}. Move shared "
            "fields out of the grid."
        )
        raise SpecValidationError([(("grid",), message)])


def _expand_grid(
    raw_fields: Mapping[str, Any], axes: Sequence[Sequence[_AxisValue]]
) -> dict[tuple[str, ...], Cell]:
    """Return the validated cell for each combination of the values on `axes`, keyed by its labels."""
    cells = {}
    problems: list[tuple[FieldPath, str]] = []
    for combination in itertools.product(*axes):
        labels = tuple(axis_value.label for axis_value in combination)
        overrides = [override for axis_value in combination for override in axis_value.overrides]
        fields = {name: value for name, value in raw_fields.items() if name not in ("grid", "reference")}
        for override in overrides:
            fields = _apply_override(fields, override.target_path, override.value)
        try:
            cells[labels] = Cell.model_validate(fields)
        except ValidationError as error:
            for detail in error.errors():
                problems.append((_find_source_path(detail["loc"], overrides), detail["msg"]))
    if problems:
        raise SpecValidationError(problems)
    return cells


def _apply_override(data: Any, path: FieldPath, value: object) -> Any:
    """Return a copy of `data` with `value` at `path`. Mappings are merged, and other values are replaced."""
    if path:
        fields = data if isinstance(data, dict) else {}
        return fields | {path[0]: _apply_override(fields.get(path[0]), path[1:], value)}
    if not isinstance(data, dict) or not isinstance(value, dict):
        return value
    return data | {name: _apply_override(data.get(name), (), child) for name, child in value.items()}


def _find_source_path(error_path: FieldPath, overrides: Sequence[_Override]) -> FieldPath:
    """Return the location in the spec of the value at `error_path` in a cell with `overrides`."""
    if not error_path:
        return error_path
    for target_path, value, source_path in reversed(overrides):
        common_length = min(len(target_path), len(error_path))
        if error_path[:common_length] != target_path[:common_length]:
            continue
        suffix = error_path[len(target_path) :]
        # A merged mapping is the source of only the keys that it contains.
        if suffix and isinstance(value, dict) and suffix[0] not in value:
            continue
        return (*source_path, *suffix)
    return error_path
