"""Finds the responses to twin prompts that have text but give the test nothing, and makes them missing.

Left as they are, they would be ties that support `not_detected`, and that escape the penalty for missing
answers. No rule here depends on a coin.
"""

from collections import Counter
from collections.abc import Sequence

from watershed.contracts.v1.tables_pb2 import Response
from watershed.ledger.protocol import OwnerTestPlan
from watershed.watermark.answers import find_next_word

_OPENING_WORD_COUNT = 3
# An opening is boilerplate if it is in over this share of an owner's responses, and in at least this many.
_MAX_OPENING_SHARE = 0.25
_MIN_BOILERPLATE_COUNT = 8


def discard_unusable_answers(responses: Sequence[Response], plans: Sequence[OwnerTestPlan]) -> list[Response]:
    """Return `responses`, with a missing one in place of each that the test in `plans` cannot use."""
    top_token_owners = {plan.owner for plan in plans if plan.twin_test == "twin_top"}
    if top_token_owners:
        top_token_owners.add("")  # The controls have no owner.
    openings = [_get_opening(row) for row in responses]
    opening_counts = Counter(openings)
    response_counts = Counter(row.owner for row in responses if row.marked)
    usable_responses = []
    for row, opening in zip(responses, openings, strict=True):
        max_count = max(_MAX_OPENING_SHARE * response_counts[row.owner], _MIN_BOILERPLATE_COUNT - 1)
        is_boilerplate = opening is not None and opening_counts[opening] > max_count
        lacks_top_tokens = row.marked and row.owner in top_token_owners and not row.top_tokens
        if is_boilerplate or lacks_top_tokens:
            failure = "refusal" if is_boilerplate else row.failure
            row = Response(
                id=row.id, owner=row.owner, prompt=row.prompt, marked=True, failure=failure, error=row.error
            )
        usable_responses.append(row)
    return usable_responses


def _get_opening(response: Response) -> tuple[str, ...] | None:
    """Return the owner, the next word and the first words of `response`, or None if it is short or unmarked.

    The next word distinguishes a preamble, which is followed by various answers, from a refusal.
    """
    words = response.text.split(maxsplit=_OPENING_WORD_COUNT)[:_OPENING_WORD_COUNT]
    if not response.marked or len(words) < _OPENING_WORD_COUNT:
        return None
    return (response.owner, find_next_word(response.prompt, response.text), *words)
