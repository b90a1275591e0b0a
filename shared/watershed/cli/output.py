"""Prints the results of `run`, `mark` and `detect` as text."""

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from watershed.cli.needs_output import print_corpus_needs
from watershed.common.escaping import escape_unprintable

if TYPE_CHECKING:
    from watershed.commands.detect import Detection
    from watershed.commands.dry_run import DryRun
    from watershed.commands.mark import Marking

# In descending order.
_SI_PREFIXES = {"T": 10**12, "G": 10**9, "M": 10**6, "k": 10**3}


def print_verdicts(results: Mapping[str, Any], output_directory: Path) -> None:
    """Print the verdicts in a benchmark's `results`, and the path of its report in `output_directory`."""
    for audit in results["audits"]:
        cell_suffix = f" of {audit['cell']}" if "cell" in audit else ""
        print(f"{audit['model']} model{cell_suffix}")
        owner_width = max(len(row["owner"]) for row in audit["owners"])
        for row in audit["owners"]:
            ground_truth = "trained on" if row["owner"] in audit["trained_on"] else "not trained on"
            owner = escape_unprintable(row["owner"]).ljust(owner_width)
            print(f"  {owner}  {row['verdict']:12}  p = {row['p_value']:<8.2g}  ({ground_truth})")
    for row in results["unlearning"]:
        cell_suffix = f" in {row['cell']}" if "cell" in row else ""
        print(f"{escape_unprintable(row['owner'])} after {row['method']}{cell_suffix}: {row['verdict']}")
    print(f"Report: {output_directory / 'report.html'}")


def print_dry_run(plan: "DryRun") -> None:
    """Print the estimated cost of each job in `plan`, the totals, and any inputs that are missing."""
    print(f"{'tasks':>6} {'cached':>6} {'tokens':>7} {'disk':>8}  job")
    for job in plan.jobs:
        tokens = _format_estimate(job.cost.written + job.cost.read + job.cost.trained)
        disk_size = f"{_format_estimate(job.cost.disk_bytes)}B"
        print(f"{job.tasks:6} {job.cached:6} {tokens:>7} {disk_size:>8}  {job.stage}: {job.label}")
    _print_dry_run_totals(plan)
    for model_name in plan.unsized:
        print(f"The size of {escape_unprintable(model_name)} is not known, so its weights are not counted.")
    for message in plan.missing:
        print(f"Before the run: {escape_unprintable(message)}")


def _print_dry_run_totals(plan: "DryRun") -> None:
    cost = plan.cost
    task_count = sum(job.tasks for job in plan.jobs)
    cached_count = sum(job.cached for job in plan.jobs)
    print(
        f"Cells: {plan.cells:,}. Tasks: {task_count:,}, of which {cached_count:,} are cached. "
        "The rest need roughly:"
    )
    print(
        f"  tokens  {_format_estimate(cost.written)} written, {_format_estimate(cost.read)} read, "
        f"{_format_estimate(cost.trained)} trained on"
    )
    disk_size = f"{_format_estimate(cost.disk_bytes)}B"
    print(f"  disk    {disk_size}, and as much again for MLflow's copy of the models")


def _format_estimate(number: float) -> str:
    """Return `number` with two significant digits and an SI prefix, such as "1.2M"."""
    rounded = float(f"{number:.2g}")
    for prefix, factor in _SI_PREFIXES.items():
        if rounded >= factor:
            return f"{rounded / factor:g}{prefix}"
    return f"{rounded:g}"


def print_marking(marking: "Marking") -> None:
    """Print the summary of `marking` or, if it stopped for a review or a seal, the user's next step."""
    if marking.awaiting_review:
        print(f"{marking.awaiting_review:,} edits await review. Put an x under `reject` where needed,")
        print("and run the same command again. No coin has been drawn, and no release written.")
    elif marking.commitment:
        print(f"Commitment  {marking.commitment}")
        print("Publish it, with a time stamp, before the beacon's value exists. Then run the same command")
        print("with --beacon VALUE. For drand quicknet, give the round's signature.")
        print("No coin has been drawn, and no release written.")
    else:
        _print_release_summary(marking)


def _print_release_summary(marking: "Marking") -> None:
    print(f"Documents   {marking.documents:,}")
    if marking.similarity is None:
        print(f"Pairs       {marking.pairs:,}, from {marking.passages:,} candidates")
        print(f"Edits       {marking.edits:,}")
    else:
        print(f"Passages    {marking.passages:,}, {marking.marked:,} marked, {marking.pairs:,} with a twin")
        print(f"Marked      {marking.share_marked:.1%} of the text")
        print(f"Similarity  {marking.similarity:.3f}")
        print(f"Strength    z = {marking.z:.1f}, p = {marking.p_value:.2g}")
    if marking.reverted:
        print(f"Reverted    {marking.reverted:,} pairs are published as their originals, and stay in audits")
    if marking.reused:
        print(
            f"Reused      {marking.reused:,} candidates overlap text that is already marked, and were "
            "left as they are"
        )
    print_skipped_words(marking.skipped)
    if marking.rejections:
        rejection_counts = ", ".join(f"{count:,} {reason}" for reason, count in marking.rejections.items())
        print(f"Refused     {rejection_counts}")
    density = f", one in {marking.words // marking.pairs:,} words" if marking.pairs else ""
    print_corpus_needs(f"This corpus has {marking.pairs:,} pairs{density}:", marking.pairs, marking.needs)


def print_skipped_words(word_counts: Mapping[str, int]) -> None:
    """Print the `word_counts` of the text that cannot be edited, by reason, unless there are none."""
    if word_counts:
        skipped_counts = ", ".join(f"{count:,} {reason}" for reason, count in word_counts.items())
        print(f"Skipped     words: {escape_unprintable(skipped_counts)}")


def print_detection_header() -> None:
    """Print the header of the table whose rows `print_detections` prints."""
    print(f"{'id':24}  {'owner':24}  {'tokens':>7}  {'z':>6}  p")


def print_detections(detections: Iterable["Detection"]) -> None:
    """Print one table row for each of `detections`."""
    sys.stdout.writelines(
        f"{escape_unprintable(detection.id):24}  {escape_unprintable(detection.owner):24}  "
        f"{detection.tokens_scored:7}  {detection.z:6.2f}  {detection.p_value:.2g}\n"
        for detection in detections
    )
