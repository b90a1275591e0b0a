"""Prints the pairs that an audit needs, and how an owner's pairs compare with them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from watershed.common.defaults import DEFAULT_SMALLEST_EFFECT

# The rows of `estimate_sample_sizes`.
_Needs = Sequence[Mapping[str, Any]]


def print_sample_sizes(needs: _Needs) -> None:
    """Print the pair and query counts in `needs` for a pre-trained suspect, a fine-tuned one and a chat."""
    pre_trained = _select_suspect(needs, "pre-trained")
    print("Pairs (and queries) needed to detect a model 9 times in 10, if it is:")
    sources = ", ".join(dict.fromkeys(row["source"] for row in pre_trained))
    print(f"Pre-trained on the text, and gives log-probabilities. From {sources}:")
    for row in pre_trained:
        print(f"  {row['training']:52}{_format_sample_size(row)}")
    print("  Those pairs were whole sentences. Pairs that differ in one word may need more.")
    _print_tables("A small model, fine-tuned", _select_suspect(needs, "fine-tuned"))
    chat_needs = _select_suspect(needs, "chat")
    _print_tables("Behind a chat API, and fine-tuned", chat_needs)
    if not chat_needs:
        print("Behind a chat API: no estimate. Expect to need more than any figure for the same training.")


def _select_suspect(needs: _Needs, suspect: str) -> _Needs:
    return [row for row in needs if row["suspect"] == suspect]


def _format_sample_size(row: Mapping[str, Any]) -> str:
    return f"{row['pairs']:,} ({row['queries']:,})"


def _print_tables(heading: str, needs: _Needs) -> None:
    """Print a table of training settings by access levels for each marking method in `needs`."""
    for method in dict.fromkeys(row["method"] for row in needs):
        rows = [row for row in needs if row["method"] == method]
        access_levels = dict.fromkeys(row["access"] for row in rows)
        cells = {(row["training"], row["access"]): _format_sample_size(row) for row in rows}
        print(f"{heading} on text marked by {method}:")
        _print_table_row("trained for", access_levels)
        for training in dict.fromkeys(row["training"] for row in rows):
            _print_table_row(training, (cells.get((training, access), "unknown") for access in access_levels))


def _print_table_row(heading: str, cells: Iterable[str]) -> None:
    padded_cells = "".join(f"{cell:18}" for cell in cells)
    print(f"  {heading:18}{padded_cells.rstrip()}")


def print_comparison(subject: str, pairs_by_access: Mapping[str, int], needs: _Needs) -> None:
    """Print which cases of `needs` the pairs of `subject` suffice for.

    `pairs_by_access` has the number of pairs that can be tested at each access level that is available.
    """
    applicable_needs = [row for row in needs if row["access"] in pairs_by_access]
    clauses = []
    for suspect in dict.fromkeys(row["suspect"] for row in applicable_needs):
        rows = _select_suspect(applicable_needs, suspect)
        covered_count = sum(pairs_by_access[row["access"]] >= row["pairs"] for row in rows)
        clauses.append(f"{covered_count} of the {len(rows)} {suspect} cases")
    comparison = f"enough for {' and '.join(clauses)}" if clauses else "no figure above is for its access"
    print(f"{subject} {comparison}.")
    pair_count = pairs_by_access.get("logprobs")
    if pair_count is None:
        print("  Without log-probabilities, a pre-trained model needs far more than these figures.")
        return
    for row in applicable_needs:
        if row.get("effect") == DEFAULT_SMALLEST_EFFECT and pair_count < row["pairs"]:
            print(f"  Too few for text seen once in pre-training, which needs {row['pairs']:,} or more.")


def print_corpus_needs(subject: str, pair_count: int, needs: _Needs) -> None:
    """Print `needs`, how the `pair_count` pairs of `subject` compare with them, and when to use canaries."""
    print_sample_sizes(needs)
    print_comparison(subject, {row["access"]: pair_count for row in needs}, needs)
    print_canary_advice()


def print_canary_advice() -> None:
    """Print the cases in which canaries are a better choice than pairs."""
    print("Canaries (`watershed canary`) are the better choice if the suspect offers only a chat,")
    print("if your text is already published unmarked, or if you cannot mark enough pairs.")
