"""Builds tables from the cells' measures, with one row for each setting, pooled over seeds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from watershed.benchmark.table_titles import TABLE_TITLES
from watershed.contracts.v1.tables_pb2 import Measure
from watershed_services.evaluator.benchmark.cell_data import Json
from watershed_services.evaluator.metrics import Estimate, pool_seeds

# A cell's label on each axis, and its measures.
CellMeasures = tuple[Mapping[str, str], Sequence[Measure]]
# The (axis, label) pairs of a cell, without the seed.
_Setting = tuple[tuple[str, str], ...]
# Indexed by column and then by source digest, so that a measure that several seeds share counts once.
_MeasuresByColumn = dict[str, dict[str, Measure]]

# Each loss of signal is the difference between two columns of the table "stages". None is an AUROC of 1.
_SIGNAL_LOSS_COLUMNS = {
    "marking": (None, "release"),
    "attacks on the release": ("release", "attacked_release"),
    "training": ("release", "responses"),
    "attacks on responses": ("responses", "attacked_responses"),
}


@dataclass
class _Row:
    name: str
    measures: _MeasuresByColumn
    # The labels of each setting that has exactly these measures.
    settings: list[dict[str, str]] = field(default_factory=list)


def build_tables(cells: Sequence[CellMeasures], reference: Json) -> list[Json]:
    """Return every table that has a measure in `cells`. `reference` holds published values by table name."""
    axes, _ = cells[0]
    label_counts = {axis: len({labels[axis] for labels, _ in cells}) for axis in axes}
    tables = []
    for name, title in TABLE_TITLES.items():
        rows = [_serialize_row(row, label_counts, reference.get(name)) for row in _group_rows(name, cells)]
        if not rows:
            continue
        if name == "stages":
            for row in rows:
                row["note"] = f"most is lost in {_find_largest_loss(row['figures'])}"
        tables.append(
            {
                "name": name,
                "title": title,
                "axes": [axis for axis in axes if any(axis in row["labels"] for row in rows)],
                "columns": _list_columns(rows),
                "rows": rows,
            }
        )
    return tables


def _list_columns(rows: Sequence[Json]) -> list[str]:
    widest_first = sorted(rows, key=lambda row: -len(row["figures"]))
    return list(dict.fromkeys(column for row in widest_first for column in row["figures"]))


def _group_rows(table_name: str, cells: Sequence[CellMeasures]) -> list[_Row]:
    """Return the rows of `table_name`. Settings whose measures have the same sources share one row."""
    grouped_measures: dict[tuple[_Setting, str], _MeasuresByColumn] = defaultdict(dict)
    for labels, measures in cells:
        setting = tuple((axis, label) for axis, label in labels.items() if axis != "seed")
        for measure in measures:
            if measure.table == table_name:
                columns = grouped_measures[setting, measure.row]
                columns.setdefault(measure.column, {})[measure.source] = measure
    rows: dict[object, _Row] = {}
    for (setting, row_name), columns in grouped_measures.items():
        sources = frozenset((column, source) for column in columns for source in columns[column])
        row = rows.setdefault((row_name, sources), _Row(row_name, columns))
        row.settings.append(dict(setting))
    return list(rows.values())


def _serialize_row(row: _Row, label_counts: Mapping[str, int], reference: Json | None) -> Json:
    figures = {}
    for column, measures in row.measures.items():
        estimates = [Estimate(measure.value, np.array(measure.draws)) for measure in measures.values()]
        figures[column] = pool_seeds(estimates).to_json()
    if reference:
        _add_reference_values(figures, row, reference)
    return {
        "labels": _merge_labels(row.settings, label_counts),
        "row": row.name,
        "seeds": max(map(len, row.measures.values())),
        "figures": figures,
    }


def _add_reference_values(figures: Json, row: _Row, reference: Json) -> None:
    """Add to `figures` the values of each row of `reference` whose labels match a setting of `row`."""
    for labels, values in reference["rows"].items():
        required_labels = {label.strip() for label in labels.split(",")}
        if not any(required_labels <= {*setting.values(), row.name, "all"} for setting in row.settings):
            continue
        for column, value in zip(reference["columns"], values, strict=True):
            if column in figures and value is not None:
                figures[column]["reference"] = value


def _merge_labels(settings: Sequence[Mapping[str, str]], label_counts: Mapping[str, int]) -> dict[str, str]:
    """Merge the labels of `settings` by axis.

    An axis is omitted if it has several labels in `label_counts`, and `settings` include all of them.
    """
    merged_labels = {}
    for axis in settings[0]:
        labels = list(dict.fromkeys(setting[axis] for setting in settings))
        covers_axis = len(labels) > 1 and len(labels) == label_counts[axis]
        if not covers_axis:
            merged_labels[axis] = "; ".join(labels)
    return merged_labels


def _find_largest_loss(figures: Json) -> str:
    aurocs = {None: 1.0} | {column: figure["value"] for column, figure in figures.items()}
    losses = {
        name: aurocs[start] - aurocs[end]
        for name, (start, end) in _SIGNAL_LOSS_COLUMNS.items()
        if end in aurocs
    }
    return max(losses, key=lambda name: losses[name])
