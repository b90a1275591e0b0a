"""The review step of `watershed mark`: writes a review file, or applies a completed one."""

from collections.abc import Mapping
from pathlib import Path

from watershed.errors import WatershedError
from watershed.ledger import corrections
from watershed.ledger.passages import REJECTED_IN_REVIEW, PassageRecord, PassageTable, ReviewState
from watershed.marking.review.decisions import read_decisions
from watershed.marking.review.files import write_table
from watershed.marking.review.rows import ReviewRowBuilder


def review_drafts(review_path: Path | None, passages: PassageTable) -> int:
    """Begin a review of `passages` if `review_path` does not exist, and otherwise apply it and end it.

    Return the number of sites or passages that now await review. If it is 0, the caller commits.
    """
    if review_path and review_path.exists():
        _apply_review(review_path, passages)
    elif review_path:
        records = _list_records(passages, ReviewState.NONE, ReviewState.WRITTEN)
        if records:
            builder = ReviewRowBuilder(passages.ledger)
            write_table(review_path, builder.columns, builder.build_rows(records))
            passages.set_review_state((record.id for record in records), ReviewState.WRITTEN)
            passages.ledger.commit()
            return len(records)
    passages.end_review()
    return 0


def _list_records(passages: PassageTable, *states: ReviewState) -> list[PassageRecord]:
    """Return the corpus's records that have rewrites, no coin, and one of `states`."""
    values = ", ".join(str(state.value) for state in states)
    return list(passages.iter_selected(f"nonce IS NULL AND rewrites != '[]' AND in_review IN ({values})"))


def _apply_review(path: Path, passages: PassageTable) -> None:
    """Apply the file at `path`, and then raise `WatershedError` if it does not cover the corpus."""
    decisions = read_decisions(path, passages)
    _apply_decisions(decisions, passages)
    missing_records = _list_records(passages, ReviewState.WRITTEN)
    if missing_records:
        raise WatershedError(
            f"The review file {path} is missing {len(missing_records):,} rows that await review, such as the "
            f"one for {missing_records[0].original[:80]!r}. Restore them, or pass the latest review file, or "
            "pass a new path to --review to write those rows again."
        )
    new_records = _list_records(passages, ReviewState.NONE)
    if new_records:
        raise WatershedError(
            f"The review file {path} is from an earlier batch: the corpus has {len(new_records):,} new edits "
            "that it does not list. Its decisions have been recorded. Pass a new path to --review to review "
            "the new edits."
        )


def _apply_decisions(decisions: Mapping[str, bool], passages: PassageTable) -> None:
    """Record and commit `decisions`, which are True for a rejection. One after the coin flip is a revert."""
    reverted_ids = corrections.read_reverts(passages.ledger)
    accepted_ids = []
    late_ids = []
    for passage_id, is_rejected in decisions.items():
        (record,) = passages.query_records("id = ?", passage_id)
        if not record.rewrites:
            continue
        if record.nonce is not None:
            if is_rejected and passage_id not in reverted_ids:
                late_ids.append(passage_id)
        elif is_rejected:
            passages.reject_records([record], REJECTED_IN_REVIEW)
        else:
            accepted_ids.append(passage_id)
    passages.set_review_state(accepted_ids, ReviewState.ACCEPTED)
    corrections.record_corrections(passages.ledger, corrections.CorrectionKind.LATE_REJECTION, late_ids)
