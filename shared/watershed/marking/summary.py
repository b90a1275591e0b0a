"""The result of `watershed mark`."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Marking:
    """The result of `mark`. While passages await a review or a beacon value, there is no release."""

    # The number of passages in the review file that was just written.
    awaiting_review: int = 0
    # The seal's commitment, which the owner must publish before the beacon value exists.
    commitment: str | None = None
    documents: int = 0
    # The number of distinct passages or, under a substitution key, sites.
    passages: int = 0
    # The number of those whose text in the release was chosen by the key.
    marked: int = 0
    # The number of those that also have a private twin.
    pairs: int = 0
    # The number of pairs that are published as their originals, because the owner reverted them.
    reverted: int = 0
    # The fraction of the documents' characters that is in marked passages.
    share_marked: float = 0
    # The mean similarity of a published rewrite to its original.
    similarity: float | None = None
    # The result of the key test on the marked passages.
    z: float = 0
    p_value: float = 1
    # The number of rejected drafts, by reason.
    rejections: dict[str, int] = field(default_factory=dict)
    words: int = 0
    # The number of passages or sites in edited copies of marked text, which are published unchanged.
    reused: int = 0
    # The number of spans at which the release differs from the corpus.
    edits: int = 0
    # The number of words that cannot be edited, by reason.
    skipped: dict[str, int] = field(default_factory=dict)
    # The pairs and queries that a first audit needs, by training regime and access level.
    needs: list[dict[str, Any]] = field(default_factory=list)

    @property
    def is_published(self) -> bool:
        """Whether a release was written."""
        return not self.awaiting_review and self.commitment is None
