"""Checks that a rewrite and its original entail each other, so that no claim was added or dropped."""

from collections.abc import Sequence

from watershed.contracts.v1.stages_pb2 import ModelRef
from watershed.engine.entailment import get_shared_entailment_classifier

_MIN_ENTAILMENT_PROBABILITY = 0.9


def find_entailment_faults(
    model: ModelRef, originals: Sequence[str], rewrites: Sequence[str]
) -> list[str | None]:
    """Return the reason to reject each of `rewrites` of `originals` under `model`, or None if it passes."""
    classifier = get_shared_entailment_classifier(model)
    forward_probabilities = classifier.compute_probabilities(originals, rewrites)
    backward_probabilities = classifier.compute_probabilities(rewrites, originals)
    return list(map(_describe_fault, forward_probabilities, backward_probabilities))


def _describe_fault(forward_probability: float, backward_probability: float) -> str | None:
    if forward_probability < _MIN_ENTAILMENT_PROBABILITY:
        return "adds a claim"
    if backward_probability < _MIN_ENTAILMENT_PROBABILITY:
        return "drops a claim"
    return None
