"""The interface that every model backend implements, and the rule by which a probe passes its controls."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from watershed.contracts.v1.tables_pb2 import Access, Response
from watershed.watermark.controls import CONTROLS

PROBE_TEXT = (
    "The river rises in the hills to the north of the town, and for most of the year it is shallow enough "
    "to cross on foot. In spring, when the snow melts, the people who live along its banks"
)
PROBE_CONTROLS = CONTROLS[:8]
TOP_TOKEN_COUNT = 5

_MAX_FAILED_CONTROLS = 2


class Model(Protocol):
    """A language model that runs in this process or behind a server."""

    def probe_access(self) -> Access:
        """Query the model with public text, and return its identity and the kinds of query it supports."""

    def complete_prompts(
        self, prompts: Sequence[str], seeds: Sequence[int]
    ) -> Iterable[tuple[int, Response]]:
        """Yield the index and the completion of each of `prompts`, in any order.

        `seeds` holds one sampling seed for each prompt. A completion sets only the fields of `Response` that
        come from the model.
        """

    def compute_logprobs(self, texts: Sequence[str]) -> Iterator[list[float]]:
        """Yield, for each of `texts` in order, the log-probability of every token except the first."""

    def get_error(self, text: str) -> str:
        """Return why `compute_logprobs` yielded no values for `text`, or "" if its query did not fail."""
        return ""


def passes_controls(outcomes: Iterable[bool]) -> bool:
    """Return whether a model passes, given the outcome of each of `PROBE_CONTROLS`.

    `outcomes` is consumed only until the result is certain, so a generator saves queries.
    """
    passed_count = 0
    for asked_count, is_passed in enumerate(outcomes, start=1):
        passed_count += is_passed
        if passed_count == len(PROBE_CONTROLS) - _MAX_FAILED_CONTROLS:
            return True
        if asked_count - passed_count > _MAX_FAILED_CONTROLS:
            break
    return False
