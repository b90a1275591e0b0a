"""Saves benchmark results under runs/."""

import json
from pathlib import Path


def save_results(name: str, results: object) -> None:
    """Write `results` as JSON to `runs/<name>/results.json`, and print that path."""
    path = Path("runs", name, "results.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(results, indent=1) + "\n")
    print(f"Results: {path}")
