"""Measures time, throughput and peak memory, and writes the results file of `make bench`."""

import json
import multiprocessing
import re
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock

RESULTS_PATH = Path("runs/bench/results.json")


@dataclass(frozen=True)
class Row:
    """One row of the results. It meets its target if `ratio` is at least `target`."""

    name: str
    ratio: float
    target: float
    # The measurements from which `ratio` is computed, in `unit`.
    rates: dict[str, float]
    unit: str


def measure_seconds(function: Callable[[], object]) -> float:
    """Return the wall-clock duration of one call of `function`, in seconds."""
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def measure_throughput(function: Callable[[], float], repeat_count: int = 1) -> float:
    """Return the maximum units per second over `repeat_count` calls. `function` returns a unit count."""
    throughputs = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        unit_count = function()
        throughputs.append(unit_count / (time.perf_counter() - start_time))
    return max(throughputs)


def _call_with_peak_memory(function: Callable[[], float]) -> tuple[float, float]:
    result = function()
    # getrusage would include the peak of the parent process.
    status = Path("/proc/self/status").read_text()
    peak_kibibytes = int(re.findall(r"VmHWM:\s*(\d+)", status)[0])
    return result, peak_kibibytes * 1024 / 1e9


def run_in_subprocess(function: Callable[[], float]) -> tuple[float, float]:
    """Call `function` in a new process, and return its result and that process's peak memory in GB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_call_with_peak_memory, function).result()


def compare_with_peers(
    name: str, target: float, watershed_rate: float, peer_rates: dict[str, float], unit: str
) -> Row:
    """Return the row `name`, whose ratio is `watershed_rate` over the highest of `peer_rates`."""
    ratio = watershed_rate / max(peer_rates.values())
    return Row(name, ratio, target, {"watershed": watershed_rate, **peer_rates}, unit)


def _print_row(row: Row) -> None:
    rates = ", ".join(f"{name} {value:.4g}" for name, value in row.rates.items())
    outcome = "met" if row.ratio >= row.target else "MISSED"
    print(
        f"{row.name}: {row.ratio:.3g}, target {row.target:.3g}, {outcome} ({row.unit}: {rates})", flush=True
    )


def _save_row(row: Row) -> None:
    RESULTS_PATH.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{RESULTS_PATH}.lock"):
        stored_rows = json.loads(RESULTS_PATH.read_bytes()) if RESULTS_PATH.exists() else []
        rows_by_name = {stored_row["name"]: stored_row for stored_row in stored_rows}
        rows_by_name[row.name] = asdict(row)
        RESULTS_PATH.write_text(json.dumps(list(rows_by_name.values()), indent=1) + "\n")


def record_rows(rows: Iterable[Row]) -> None:
    """Print each of `rows` and save it to `RESULTS_PATH`, where it replaces any row with the same name."""
    for row in rows:
        _print_row(row)
        _save_row(row)
