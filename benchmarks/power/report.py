"""Writes the results as a table and a plot, with the effect sizes that Watershed's power estimates use."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import norm, sem

from benchmarks.power.curves import ALPHA, TARGET_POWER

Result = dict[str, Any]
_EFFECT_SIZE_CONDITIONS = ("three epochs", "one epoch", "one epoch at 1%")
_TABLE_COLUMNS = ("Condition", "Test", "Tokens", "Queries", "Found", "Median z", "False positives")
_PLOT_COLUMN_COUNT = 3


def _format_required_cost(result: Result, unit: str) -> str:
    """Format the required cost in `result` and its interval. `unit` is "tokens" or "queries"."""
    estimate, low, high = result[unit]
    out_of_range = f"over {round(result['curve'][unit][-1]):,}"
    if estimate is None:
        return out_of_range
    upper_bound = out_of_range if high is None else f"{high:,}"
    return f"{estimate:,} ({low:,} to {upper_bound})"


def _format_projected_tokens(result: Result) -> str:
    """Format a lower bound on the required tokens if `result` is below the target power, or return "".

    The projection assumes that z grows as the square root of the token count, and starts at the upper bound
    of its 95% interval.
    """
    z_scores = norm.isf(np.clip(result["p_values"], 1e-300, 0.99))
    optimistic_z = max(z_scores.mean() + 2 * sem(z_scores), 0.1)
    required_z = norm.isf(ALPHA) + norm.ppf(TARGET_POWER)
    factor = (required_z / optimistic_z) ** 2
    if result["tokens"][0] is None and factor > 1.1:
        rounded_tokens = float(f"{factor * result['curve']['tokens'][-1]:.2g}")
        return f"; projected {rounded_tokens:,.0f}"
    return ""


def format_markdown_table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return a Markdown table with the headings `columns` and the cells `rows`."""
    header, *lines = (f"| {' | '.join(cells)} |\n" for cells in (columns, *rows))
    return "".join([header, "|---" * len(columns) + "|\n", *lines])


def format_table(results: Sequence[Result]) -> str:
    """Return `results` as a Markdown table. Only the first row of a condition shows its name."""
    rows = []
    previous_condition = None
    for result in results:
        cells = [
            "" if result["condition"] == previous_condition else result["condition"],
            result["test"],
            _format_required_cost(result, "tokens") + _format_projected_tokens(result),
            _format_required_cost(result, "queries"),
            f"{result['curve']['power'][-1]:.0%}",
            f"{result['median_z']:.1f}",
            f"{result['false_positives'] / result['decoys']:.4f}",
        ]
        rows.append(cells)
        previous_condition = result["condition"]
    return format_markdown_table(_TABLE_COLUMNS, rows)


def plot_curves(results: Sequence[Result], path: Path) -> None:
    """Save a plot of power against billed tokens to `path`, with a panel for each condition in `results`."""
    conditions = list(dict.fromkeys(result["condition"] for result in results))
    tests = list(dict.fromkeys(result["test"] for result in results))
    row_count = math.ceil(len(conditions) / _PLOT_COLUMN_COUNT)
    figure = Figure((10, 2.5 * row_count + 0.7), layout="constrained")
    grid = figure.subplots(row_count, _PLOT_COLUMN_COUNT, sharex=True, sharey=True, squeeze=False).ravel()
    panels = grid[: len(conditions)]
    for axes, condition in zip(panels, conditions, strict=True):
        for result in results:
            if result["condition"] != condition:
                continue
            axes.semilogx(
                result["curve"]["tokens"],
                result["curve"]["power"],
                label=result["test"],
                color=f"C{tests.index(result['test'])}",
                linestyle="-" if "twin" in result["test"] else "--",
            )
        axes.axhline(TARGET_POWER, color="grey", linewidth=0.5)
        axes.set_title(condition)
    panels[0].set_xlim(left=100)
    for axes in grid[len(conditions) :]:
        axes.set_visible(False)
    figure.supylabel("Share of members found")
    for axes in panels[-_PLOT_COLUMN_COUNT:]:
        axes.tick_params(labelbottom=True)
        axes.set_xlabel("Billed tokens for each owner")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(path, dpi=90)


def compute_effect_sizes(results: Sequence[Result]) -> list[Result]:
    """Return the squared z-score and the queries per pair of the twin tests in `results`, at full budget."""
    pair_counts = {
        result["condition"]: result["curve"]["queries"][-1] / 2
        for result in results
        if result["test"] == "twin_logprob"
    }
    return [
        {
            "method": "rewriting",
            "training": result["condition"],
            "access": result["access"],
            "z_squared": round(result["median_z"] ** 2 / pair_counts[result["condition"]], 3),
            "queries": round(result["curve"]["queries"][-1] / pair_counts[result["condition"]]),
        }
        for result in results
        if result["condition"] in _EFFECT_SIZE_CONDITIONS and result["test"].startswith("twin")
    ]


def write_report(results: Sequence[Result], output_directory: Path) -> None:
    """Write `results`, their effect sizes, table and plot to `output_directory`, and print the table."""
    documents = {"results.json": results, "needs.json": compute_effect_sizes(results)}
    for file_name, content in documents.items():
        (output_directory / file_name).write_text(json.dumps(content, indent=1) + "\n")
    table = format_table(results)
    (output_directory / "table.md").write_text(table)
    plot_curves(results, output_directory / "curves.png")
    print(table)
    print(f"Results: {output_directory}")
