"""Evaluates one cell of a benchmark, or merges the cells of a grid."""

import json

from watershed.common.parquet import write_rows
from watershed.contracts.v1.stages_pb2 import EvaluateParams
from watershed.contracts.v1.tables_pb2 import Measure
from watershed.contracts.v1.task_pb2 import Summary
from watershed.execution.stage import StageContext
from watershed_services.evaluator.benchmark.cell_data import CellData, Json
from watershed_services.evaluator.benchmark.grid_tables import CellMeasures, build_tables
from watershed_services.evaluator.benchmark.results import compute_cell_results
from watershed_services.evaluator.report.pages import render_cell_report, render_grid_report
from watershed_services.evaluator.report.table_files import write_table

FORMAT_VERSION = 1


def run(params: EvaluateParams, context: StageContext) -> Summary:
    """Write the results, measures, tables and report of one cell, or with `params.gather_grid` of a grid."""
    cell_data = CellData(params, context.inputs)
    is_grid = params.HasField("gather_grid")
    labels_by_cell = {cell.name: dict(zip(params.axes, cell.labels, strict=True)) for cell in params.cells}
    results_by_cell = {
        name: json.loads((context.inputs / "cells" / name / "results.json").read_bytes())
        for name in labels_by_cell
    }
    sections = _merge_cells(labels_by_cell, results_by_cell) if is_grid else compute_cell_results(cell_data)
    cell_measures: list[CellMeasures] = [
        (labels, cell_data.read_rows(f"cells/{name}/measures.parquet", Measure))
        for name, labels in labels_by_cell.items()
    ]
    tables = build_tables(cell_measures or [({}, cell_data.measures)], json.loads(params.reference_json))
    results = {"format_version": FORMAT_VERSION, **sections, "tables": tables, "spec": cell_data.spec}

    results_json = json.dumps(results, indent=1, ensure_ascii=False, allow_nan=False)
    (context.outputs / "results.json").write_text(results_json + "\n", encoding="utf-8")
    write_rows(context.outputs / "measures.parquet", Measure, cell_data.measures)
    for table in tables:
        write_table(table, context.outputs / "tables")
    context.progress(0.6)
    report = render_grid_report(results, results_by_cell) if is_grid else render_cell_report(results)
    (context.outputs / "report.html").write_text(report, encoding="utf-8")
    return Summary(counts={"audits": len(sections["audits"]), "tables": len(tables)})


def _merge_cells(labels_by_cell: Json, results_by_cell: Json) -> Json:
    """Return the sections of a grid's results.json: every cell's audits and verdicts, and its labels."""
    sections: Json = {}
    for section in ("audits", "unlearning"):
        sections[section] = [
            {"cell": name, **row} for name, results in results_by_cell.items() for row in results[section]
        ]
    sections["cells"] = [{"name": name, "labels": labels} for name, labels in labels_by_cell.items()]
    return sections
