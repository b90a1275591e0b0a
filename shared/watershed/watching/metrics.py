"""Logs the history of a watch to MLflow, with a run for each endpoint and a step for each round."""

import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from watershed.benchmark.tracking import get_tracking_uri, open_tracker, sanitize_mlflow_key
from watershed.common.atomic_files import replace_file
from watershed.common.digests import digest_json
from watershed.watching.history import History
from watershed.watching.state import Row

_VERDICT_METRIC_VALUES = {"not_detected": 0, "inconclusive": 0.5, "detected": 1}


def log_metrics(history: History, watch_name: str) -> None:
    """Log the new rounds of `history` to the MLflow experiment of `watch_name`.

    A cursor file for each tracking URI stores the last logged round, so logging catches up after an outage.
    """
    cursor_path = history.root / "plotted" / digest_json(get_tracking_uri(history.root))[:16]
    tracker = open_tracker(history.root, f"watershed.{watch_name}")
    last_logged_round = int(cursor_path.read_text()) if cursor_path.exists() else 0
    for round_number, rows in history.iter_rounds_after(last_logged_round):
        for suspect, metrics in _compute_metrics(rows).items():
            start_time = datetime.fromisoformat(rows[0]["started"]).timestamp()
            tracker.log_step(suspect, round_number, start_time, metrics)
        replace_file(cursor_path, str(round_number).encode())


def _compute_metrics(rows: Sequence[Row]) -> dict[str, dict[str, float]]:
    """Return the metrics of one round's `rows`, by suspect and metric name."""
    metrics: dict[str, dict[str, float]] = defaultdict(dict)
    for row in rows:
        owner_key = sanitize_mlflow_key(row["owner"])
        # The names of two owners may differ only in characters that MLflow rejects.
        if owner_key != row["owner"]:
            owner_key += f"-{digest_json(row['owner'])[:4]}"
        metrics[row["suspect"]] |= {
            f"verdict.{owner_key}": _VERDICT_METRIC_VALUES[row["verdict"]],
            f"minus_log10_p.{owner_key}": abs(math.log10(row["p_value"])),
            f"audits_left.{owner_key}": row["audits_left"],
        }
    return metrics
