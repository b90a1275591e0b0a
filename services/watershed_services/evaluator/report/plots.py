"""Renders the plots of a benchmark's reports from its results, as SVG data URLs."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Json = Mapping[str, Any]
_PlotFunction = Callable[[Axes], None]

_MAX_TICK_LABELS = 25
_MAX_TICK_LABEL_LENGTH = 22
_MAX_PLOTS_PER_KIND = 12
_MAX_LINES_PER_PLOT = 7
_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": "cycler(color=['#1d6a96', '#d9822b', '#5b8c5a', '#8d5a97', "
    "'#777777', '#c0392b', '#17a2a2'])",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "watershed",
    "text.parse_math": False,  # An owner's name may contain a dollar sign.
}


def render_cell_plots(results: Json, data_rocs: Json, model_rocs: Json) -> dict[str, str]:
    """Return the data URL of each plot of one cell's `results`, by plot name.

    `data_rocs` and `model_rocs` map a legend label to a ROC.
    """
    partition_rows = results["partition"]["owners"]
    owners = [row["owner"] for row in partition_rows]
    similarities = {"marked": results["marking"]["similarity"]}
    data_side = results["data_side"]
    attribution = results["attribution"]
    plots: dict[str, _PlotFunction] = {
        "evidence": lambda ax: _plot_evidence(ax, results["audits"], owners),
        "partition": lambda ax: _plot_partition(ax, partition_rows, owners),
        "similarity": lambda ax: _plot_histograms(ax, similarities, "Similarity to the original"),
        "strength": lambda ax: _plot_histograms(ax, data_side["z"], "z under the owner's key"),
        "data_roc": lambda ax: _plot_rocs(ax, data_rocs),
        "loss": lambda ax: _plot_loss_curves(ax, results["training"]),
        "responses": lambda ax: _plot_histograms(ax, results["responses"], "Tokens scored in a response"),
        "data_matrix": lambda ax: _plot_score_matrix(ax, data_side["mean_z"], owners, "Release of"),
    }
    if attribution:
        plots["model_roc"] = lambda ax: _plot_rocs(ax, model_rocs)
        plots["model_matrix"] = lambda ax: _plot_score_matrix(
            ax, attribution["mean_z"], owners, "Responses to"
        )
    return _render_plots(plots)


def render_grid_plots(results: Json, results_by_cell: Json) -> dict[str, list[tuple[str, str]]]:
    """Return the (caption, data URL) pairs of each kind of plot of a grid's `results`.

    `results_by_cell` holds each cell's results by name.
    """
    plots_by_kind = {
        "stages": _make_stage_plots(results),
        "roc": _make_roc_plots(results, results_by_cell),
        "matrices": _make_matrix_plots(results_by_cell),
    }
    return {kind: list(_render_plots(plots).items()) for kind, plots in plots_by_kind.items()}


def _split_lines(lines: list[Any]) -> Iterator[tuple[int, list[Any]]]:
    """Yield the start index and the `lines` of each plot. Lines beyond the last allowed plot are dropped."""
    line_count = min(len(lines), _MAX_PLOTS_PER_KIND * _MAX_LINES_PER_PLOT)
    for start in range(0, line_count, _MAX_LINES_PER_PLOT):
        yield start, lines[start : start + _MAX_LINES_PER_PLOT]


def _make_stage_plots(results: Json) -> dict[str, _PlotFunction]:
    table = next(table for table in results["tables"] if table["name"] == "stages")
    plots: dict[str, _PlotFunction] = {}
    for start, rows in _split_lines(table["rows"]):
        caption = f"Rows {start + 1} to {start + len(rows)}, with 95% intervals."
        plots[caption] = partial(_plot_stages, columns=table["columns"], rows=rows)
    return plots


def _make_roc_plots(results: Json, results_by_cell: Json) -> dict[str, _PlotFunction]:
    """Return plots of each setting's data-side and model-side ROC curves, averaged over seeds."""
    data_curves: dict[str, list[list[float]]] = {}
    model_curves: dict[str, list[list[float]]] = {}
    for cell in results["cells"]:
        setting = ", ".join(label for axis, label in cell["labels"].items() if axis != "seed")
        cell_results = results_by_cell[cell["name"]]
        data_roc = cell_results["data_side"]["release"]
        if data_roc:
            data_curves.setdefault(setting, []).append(data_roc["curve"])
        model_roc = cell_results["model_side"].get("clean") or cell_results["model_side"]["base"]
        if model_roc:
            model_curves.setdefault(setting, []).append(model_roc["curve"])
    curves_by_title = {
        "Releases against originals": data_curves,
        "Responses against the control's": model_curves,
    }
    plots: dict[str, _PlotFunction] = {}
    for title, curves in curves_by_title.items():
        mean_rocs = [(setting, {"curve": np.mean(curves[setting], axis=0)}) for setting in curves]
        for start, rocs in _split_lines(mean_rocs):
            caption = f"{title}, from row {start + 1}." if start else f"{title}."
            plots[caption] = partial(_plot_rocs, rocs=dict(rocs))
    return plots


def _make_matrix_plots(results_by_cell: Json) -> dict[str, _PlotFunction]:
    plots: dict[str, _PlotFunction] = {}
    for name, results in results_by_cell.items():
        if results["attribution"] and len(plots) < _MAX_PLOTS_PER_KIND:
            owners = [row["owner"] for row in results["partition"]["owners"]]
            mean_z = results["attribution"]["mean_z"]
            plots[name] = partial(_plot_score_matrix, mean_z=mean_z, owners=owners, y_label="Responses to")
    return plots


def _render_plots(plots: Mapping[str, _PlotFunction]) -> dict[str, str]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No artists|constrained_layout")
        warnings.filterwarnings("ignore", "Glyph")  # The browser renders the text with its own fonts.
        return {name: _render_data_url(plot) for name, plot in plots.items()}


def _render_data_url(plot: _PlotFunction) -> str:
    figure = Figure(figsize=(4.8, 3.1), layout="constrained")
    plot(figure.subplots())
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _get_owner_ticks(owners: list[str]) -> tuple[range, list[str]]:
    """Return the positions and labels of at most `_MAX_TICK_LABELS` evenly spaced `owners`."""
    positions = range(0, len(owners), math.ceil(len(owners) / _MAX_TICK_LABELS))
    return positions, [_format_tick_label(owners[index]) for index in positions]


def _format_tick_label(owner: str) -> str:
    label = "".join(filter(str.isprintable, owner))
    if len(label) > _MAX_TICK_LABEL_LENGTH:
        return f"{label[: _MAX_TICK_LABEL_LENGTH - 1]}…"
    return label


def _configure_owner_axis(ax: Axes, owners: list[str]) -> None:
    ax.set_yticks(*_get_owner_ticks(owners))
    ax.invert_yaxis()
    ax.figure.legend(loc="outside upper right", ncols=4)


def _plot_stages(ax: Axes, columns: list[str], rows: list[Json]) -> None:
    ax.axhline(0.5, color="#bbbbbb", linestyle=":")
    for row_index, row in enumerate(rows):
        # A horizontal offset keeps the intervals of different rows from overlapping.
        offset = 0.04 * (row_index - len(rows) / 2)
        positions = [index + offset for index, column in enumerate(columns) if column in row["figures"]]
        figures = [row["figures"][column] for column in columns if column in row["figures"]]
        values = [figure["value"] for figure in figures]
        (line,) = ax.plot(
            positions, values, marker="o", markersize=4, label=", ".join(row["labels"].values())
        )
        lower_bounds = [figure["low"] for figure in figures]
        upper_bounds = [figure["high"] for figure in figures]
        ax.vlines(positions, lower_bounds, upper_bounds, line.get_color(), alpha=0.5)
    ax.set_xticks(range(len(columns)), [column.replace("_", "\n") for column in columns])
    ax.set_ylabel("AUROC")
    ax.legend(fontsize=7)


def _plot_evidence(ax: Axes, audits: list[Json], owners: list[str]) -> None:
    bar_height = 0.8 / len(audits)
    for index, audit in enumerate(audits):
        positions = np.arange(len(owners)) + (index + 0.5) * bar_height - 0.4
        negative_log_p = [-math.log10(row["p_value"]) for row in audit["owners"]]
        ax.barh(positions, negative_log_p, bar_height, label=audit["model"])
    ax.axvline(-math.log10(audits[0]["alpha"]), color="black", linestyle="--", linewidth=1, label="alpha")
    ax.set_xlabel("-log10 of the corrected p-value")
    _configure_owner_axis(ax, owners)


def _plot_partition(ax: Axes, rows: list[Json], owners: list[str]) -> None:
    counts_by_label = {
        "trained on": [row["train"] if row["member"] else 0 for row in rows],
        "released, not trained on": [0 if row["member"] else row["train"] for row in rows],
        "held out": [row["held_out"] for row in rows],
    }
    bar_starts = np.zeros(len(rows))
    for label, counts in counts_by_label.items():
        ax.barh(range(len(rows)), counts, left=bar_starts, label=label)
        bar_starts = bar_starts + counts
    ax.set_xlabel("Passages")
    _configure_owner_axis(ax, owners)


def _plot_histograms(ax: Axes, histograms: Json, x_label: str) -> None:
    for label, histogram in histograms.items():
        ax.stairs(histogram["counts"], histogram["edges"], fill=True, alpha=0.55, label=label)
    ax.set(xlabel=x_label, ylabel="Texts")
    ax.legend()


def _plot_rocs(ax: Axes, rocs: Json) -> None:
    ax.plot([0, 1], [0, 1], color="#bbbbbb", linestyle=":")
    for label, roc in rocs.items():
        ax.step(np.linspace(0, 1, len(roc["curve"])), roc["curve"], where="post", label=label)
    ax.set(xlabel="False-positive rate", ylabel="True-positive rate")
    if rocs:
        ax.legend(loc="lower right")


def _plot_loss_curves(ax: Axes, steps_by_model: Json) -> None:
    for model, steps in steps_by_model.items():
        # Unlearners are excluded, because their losses are on a different scale.
        if model in ("trained", "clean", "oracle"):
            ax.plot([step["step"] for step in steps], [step["loss"] for step in steps], label=model)
    ax.set(xlabel="Step", ylabel="Training loss")
    ax.legend()


def _plot_score_matrix(ax: Axes, mean_z: list[list[float]], owners: list[str], y_label: str) -> None:
    color_limit = max(float(np.abs(mean_z).max()), 1.0)
    image = ax.imshow(mean_z, cmap="RdBu", vmin=-color_limit, vmax=color_limit, aspect="auto")
    ax.set_yticks(*_get_owner_ticks(owners))
    ax.set_xticks(*_get_owner_ticks(owners), rotation=25, ha="right")
    ax.set(xlabel="Key of", ylabel=y_label)
    ax.figure.colorbar(image, ax=ax, label="Mean z")
