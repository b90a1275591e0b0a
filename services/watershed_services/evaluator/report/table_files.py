"""Writes each table of results as CSV and as LaTeX."""

import csv
from pathlib import Path

from watershed.common.escaping import escape_csv_formula
from watershed_services.evaluator.benchmark.cell_data import Json

_LATEX_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
}


def get_label_headings(table: Json) -> list[str]:
    """Return the headings of the columns that identify a row of `table`."""
    headings = list(table["axes"])
    if any(row["row"] for row in table["rows"]):
        headings.append("row")
    return headings


def get_row_labels(table: Json, row: Json) -> list[str]:
    """Return the values of `row` in the columns of `get_label_headings(table)`."""
    labels = [row["labels"].get(axis, "all") for axis in table["axes"]]
    labels.append(row["row"])
    return labels[: len(get_label_headings(table))]


def format_number(figure: Json, field: str = "value") -> str:
    """Format `figure[field]` with three decimals, or as an integer if `figure` has no interval."""
    return f"{figure[field]:.3f}" if "low" in figure else f"{figure[field]:,.0f}"


def write_table(table: Json, output_directory: Path) -> None:
    """Write `table` to NAME.csv and NAME.tex in `output_directory`, where NAME is `table["name"]`."""
    output_directory.mkdir(exist_ok=True)
    with (output_directory / f"{table['name']}.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(_build_csv_rows(table))
    (output_directory / f"{table['name']}.tex").write_text(_format_latex_table(table), encoding="utf-8")


def _build_csv_rows(table: Json) -> list[list[object]]:
    column_fields = [
        (column, field)
        for column in table["columns"]
        for field in ("value", "low", "high", "reference")
        if any(field in row["figures"].get(column, ()) for row in table["rows"])
    ]
    value_headings = [f"{column}_{field}".removesuffix("_value") for column, field in column_fields]
    header = [*get_label_headings(table), "seeds", *value_headings]
    csv_rows: list[list[object]] = [[escape_csv_formula(heading) for heading in header]]
    for row in table["rows"]:
        labels = [escape_csv_formula(label) for label in get_row_labels(table, row)]
        values = [row["figures"].get(column, {}).get(field, "") for column, field in column_fields]
        csv_rows.append([*labels, row["seeds"], *values])
    return csv_rows


def _format_latex_table(table: Json) -> str:
    label_headings = get_label_headings(table)
    alignment = "l" * len(label_headings) + "r" * len(table["columns"])
    lines = [
        f"% {table['title']}. It needs the package booktabs.",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        _format_latex_row([_escape_latex(heading) for heading in (*label_headings, *table["columns"])]),
        r"\midrule",
    ]
    for row in table["rows"]:
        labels = [_escape_latex(label) for label in get_row_labels(table, row)]
        figures = [_format_latex_figure(row["figures"].get(column)) for column in table["columns"]]
        lines.append(_format_latex_row(labels + figures))
    lines += [r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def _format_latex_row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _format_latex_figure(figure: Json | None) -> str:
    if not figure:
        return "--"
    value = format_number(figure).replace(",", "{,}")
    latex = f"${value}$"
    if "low" in figure:
        latex += rf" {{\scriptsize $[{format_number(figure, 'low')}, {format_number(figure, 'high')}]$}}"
    if "reference" in figure:
        latex += f" (${format_number(figure, 'reference')}$)"
    return latex


def _escape_latex(text: str) -> str:
    """Return `text` with LaTeX's special characters escaped, and unprintable ones replaced by spaces."""
    return "".join(
        _LATEX_ESCAPES.get(character, character) if character.isprintable() else " " for character in text
    )
