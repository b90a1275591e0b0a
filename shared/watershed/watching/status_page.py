"""Renders the status page of a watch: one static HTML file with a table of owners by endpoints."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from watershed.watching.state import HISTORY_LENGTH, Row
from watershed.watching.summary import VERDICTS, RoundSummary

# The page lists at most this many errors, and this many causes of `inconclusive`.
_MAX_LISTED_MESSAGES = 20

_ENVIRONMENT = Environment(
    loader=PackageLoader("watershed.watching"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters["number"] = "{:,}".format
_ENVIRONMENT.filters["time"] = lambda timestamp: f"{timestamp[:10]} {timestamp[11:16]} UTC"


class _OwnerLine(NamedTuple):
    """One line of the table, with a row for each endpoint."""

    name: str
    rows: Sequence[Row]
    # The minimum over the endpoints that have a verdict, or None if none has.
    audits_left: int | None
    round_queries: int
    total_queries: int


def render_status_page(summary: RoundSummary) -> str:
    """Return the status page for `summary`. Its links are relative to the watch's output directory."""
    rows_by_owner = defaultdict(list)
    for row in summary.rows:
        rows_by_owner[row["owner"]].append(row)
    lines = [_make_owner_line(summary, name, rows) for name, rows in rows_by_owner.items()]
    # Owners with the most detections come first, and then those with the most inconclusive verdicts.
    lines.sort(key=lambda line: sorted(VERDICTS.index(row["verdict"]) for row in line.rows))
    causes = Counter(row["note"] for row in summary.rows if row["verdict"] == "inconclusive")
    return _ENVIRONMENT.get_template("status.html.jinja").render(
        summary=summary,
        lines=lines,
        verdict_counts=Counter(row["verdict"] for row in summary.rows),
        causes=causes.most_common(),
        total_alpha=sum(line.rows[0]["alpha"] for line in lines),
        max_listed=_MAX_LISTED_MESSAGES,
        history_length=HISTORY_LENGTH,
    )


def _make_owner_line(summary: RoundSummary, name: str, rows: Sequence[Row]) -> _OwnerLine:
    return _OwnerLine(
        name,
        rows,
        audits_left=min((row["audits_left"] for row in rows if row["audit_number"]), default=None),
        round_queries=sum(row["queries"] for row in rows),
        total_queries=sum(summary.get_owner_state(row).total_queries for row in rows),
    )
