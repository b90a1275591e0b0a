"""The checks that every gate applies to a rewrite. All run before any coin is flipped."""

import re

from watershed.contracts.v1.stages_pb2 import WatermarkParams
from watershed_services.watermarker.gates.code import find_code_fault

_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
# The bounds on a rewrite's length divided by its original's, in characters.
_MIN_LENGTH_RATIO = 0.6
_MAX_LENGTH_RATIO = 1.6


def find_surface_fault(
    original: str, rewrite: str, ended: bool, gate: WatermarkParams.Gate | None, language: str = ""
) -> str | None:
    """Return the reason to reject `rewrite` of `original`, or None if it passes the model-free checks.

    These checks run first, so that a draft that fails them is never embedded. `ended` is False if generation
    stopped at the token limit. If `gate` is None, only an empty rewrite is rejected. `language` is the
    programming language, or empty for prose.
    """
    if not rewrite:
        return "empty"
    if gate is None:
        return None
    if not ended:
        return "cut short"
    if rewrite == original:
        return "unchanged"
    if language:
        return find_code_fault(original, rewrite, language)
    if not _MIN_LENGTH_RATIO <= len(rewrite) / len(original) <= _MAX_LENGTH_RATIO:
        return "length changed"
    if set(_NUMBER.findall(rewrite)) != set(_NUMBER.findall(original)):
        return "numbers changed"
    return None


def find_similarity_fault(similarity: float, gate: WatermarkParams.Gate | None) -> str | None:
    """Return the reason to reject a rewrite whose `similarity` is below the minimum of `gate`, or None."""
    if gate is None or similarity >= gate.min_similarity:
        return None
    return "meaning drifted"
