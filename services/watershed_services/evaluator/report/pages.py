"""Renders a benchmark's self-contained HTML reports from its results."""

from collections.abc import Mapping
from typing import Any

from watershed_services.evaluator.report.plots import render_cell_plots, render_grid_plots
from watershed_services.evaluator.report.rendering import render_page
from watershed_services.evaluator.report.table_files import format_number, get_label_headings, get_row_labels

# The functions that the templates call as attributes of `layout`.
_LAYOUT_FUNCTIONS = {"headings": get_label_headings, "names": get_row_labels, "number": format_number}


def render_cell_report(results: Mapping[str, Any]) -> str:
    """Return the HTML report of one cell's `results`."""
    data_side = results["data_side"]
    data_rocs = {"Whole release": data_side["release"], "Marked passages alone": data_side["marked"]}
    for attack_name, roc in data_side["attacks"].items():
        data_rocs[f"Release after {attack_name}"] = roc
    model_side = results["model_side"]
    model_rocs = {
        "Against the clean fine-tune": model_side.get("clean"),
        "Against the base model": model_side["base"],
        "Against wrong keys": model_side["wrong_keys"],
    }
    plots = render_cell_plots(results, _drop_missing(data_rocs), _drop_missing(model_rocs))
    return _render_report("cell", results, plots)


def render_grid_report(results: Mapping[str, Any], results_by_cell: Mapping[str, Any]) -> str:
    """Return the HTML report of a grid's `results`. `results_by_cell` holds each cell's results by name."""
    return _render_report("grid", results, render_grid_plots(results, results_by_cell))


def _render_report(template_name: str, results: Mapping[str, Any], plots: Mapping[str, Any]) -> str:
    spec = results["spec"]
    title = spec.get("name", "run")
    return render_page(template_name, results, title, spec, layout=_LAYOUT_FUNCTIONS, plots=plots)


def _drop_missing(rocs: Mapping[str, Any]) -> dict[str, Any]:
    return {label: roc for label, roc in rocs.items() if roc}
