"""Prints the result of `mark --dry-run` as text."""

from typing import TYPE_CHECKING

from watershed.cli.needs_output import print_corpus_needs
from watershed.cli.output import print_skipped_words
from watershed.common.escaping import escape_unprintable

if TYPE_CHECKING:
    from watershed.marking.estimate import MarkingEstimate, SampleEdit

_CONTEXT_CHARACTERS = 45
# In descending order.
_SECONDS_BY_UNIT = {"hours": 3600, "minutes": 60}


def print_marking_estimate(estimate: "MarkingEstimate") -> None:
    """Print the counts, the time and the sample edits of `estimate`."""
    print(f"Documents   {estimate.documents:,}, with {estimate.words:,} words")
    heading = "Passages" if estimate.pairs is None else "Candidates"
    done_suffix = f", of which {estimate.done:,} are already in the ledger" if estimate.done else ""
    print(f"{heading:12}{estimate.candidates:,}{done_suffix}")
    if estimate.reused:
        print(f"Reused      {estimate.reused:,} more overlap marked text, and will be left as they are")
    if estimate.seconds is None:
        pair_count = estimate.done_pairs + estimate.candidates - estimate.done
        subject = f"This corpus will have at most {pair_count:,} pairs: at best"
        print(f"Pairs       at most {pair_count:,}")
        print("The key rewrites passages, so the pairs, the edits and the time cannot be estimated.")
        print("To measure them, mark a part of the corpus with --review.")
    else:
        pair_count = estimate.pairs or 0
        subject = f"This corpus will have about {pair_count:,} pairs:"
        print(f"Pairs       {_format_pair_count(estimate)}")
        print(f"Time        about {_format_duration(estimate.seconds)} on this machine")
    print_skipped_words(estimate.skipped)
    if estimate.sample_edits:
        print("Sample edits. A coin will choose between the variants in brackets:")
    for edit in estimate.sample_edits:
        print(f"  {escape_unprintable(_format_edit(edit))}")
    print_corpus_needs(subject, pair_count, estimate.needs)
    print("Dry run: no coin has been drawn, and nothing written.")


def _format_pair_count(estimate: "MarkingEstimate") -> str:
    if estimate.done + estimate.sampled == estimate.candidates:
        return f"{estimate.pairs:,}"
    return (
        f"about {estimate.pairs:,} (95% interval: {estimate.min_pairs:,} to {estimate.max_pairs:,}), "
        f"from a sample of {estimate.sampled:,}"
    )


def _format_duration(seconds: float) -> str:
    for unit, unit_seconds in _SECONDS_BY_UNIT.items():
        if seconds >= 2 * unit_seconds:
            return f"{seconds / unit_seconds:,.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"


def _format_edit(edit: "SampleEdit") -> str:
    before = edit.before
    if len(before) > _CONTEXT_CHARACTERS:
        before = "... " + before[-_CONTEXT_CHARACTERS:].split(" ", 1)[-1]
    after = edit.after
    if len(after) > _CONTEXT_CHARACTERS:
        after = after[:_CONTEXT_CHARACTERS].rsplit(" ", 1)[0] + " ..."
    return f"{edit.document}: {before}[{' | '.join(edit.variants)}]{after}"
