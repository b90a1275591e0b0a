"""The types through which a corpus's documents are edited."""

from collections.abc import Callable, Sequence
from typing import NamedTuple


class SourceDocument(NamedTuple):
    """One editable text of a corpus, decoded from its file format but with its markup intact."""

    text: str
    # "text", "markdown" or "html".
    markup: str
    # The document's title or URL if its format has one, and otherwise "file:row".
    label: str


class Replacement(NamedTuple):
    """Replaces the span from `start` to `end` of a `SourceDocument.text`."""

    start: int
    end: int
    # Already escaped for the document's markup.
    text: str


# Returns a document's replacements, sorted by offset and not overlapping.
DocumentEdit = Callable[[SourceDocument], Sequence[Replacement]]


def apply_replacements(text: str, replacements: Sequence[Replacement]) -> str:
    """Return `text` with `replacements` applied. They must be sorted, and must not overlap."""
    parts = []
    copied_end = 0
    for start, end, new_text in replacements:
        if not copied_end <= start <= end <= len(text):
            raise ValueError(f"The span {start}:{end} is unsorted, overlapping or outside the text.")
        parts += [text[copied_end:start], new_text]
        copied_end = end
    return "".join([*parts, text[copied_end:]])
