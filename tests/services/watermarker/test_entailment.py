"""The gate's checks of meaning, with the default entailment model."""

from pathlib import Path

from watershed.common import hub
from watershed_services.watermarker.gates.entailment import find_entailment_faults
from watershed_services.watermarker.gates.strict import find_strict_fault

# Each original with a rewrite, and whether the gate must accept it.
CASES = [
    (
        "The library will close in June because its roof leaks.",
        "Because its roof leaks, the library will shut in June.",
        True,
    ),
    (
        "The library will close because its roof leaks.",
        "The library, where a fire broke out, will close because its roof leaks.",
        False,
    ),
    (
        "The library will close because its roof leaks and its boiler is broken.",
        "The library will close because its roof leaks.",
        False,
    ),
    (
        "The driver allegedly ignored the signal, and may lose his licence.",
        "The driver ignored the signal, and will lose his licence.",
        False,
    ),
    ("The panel cleared the coach of cheating.", "The panel found the coach guilty of cheating.", False),
    ("Give the dog 2 ml of the syrup each day.", "Give the dog 2 l of the syrup each hour.", False),
]


def test_only_a_rewrite_that_entails_and_is_entailed_passes():
    originals, rewrites, expected_decisions = zip(*CASES, strict=True)
    faults = find_entailment_faults(hub.pin_model(hub.DEFAULT_ENTAILMENT_MODEL, Path()), originals, rewrites)
    assert tuple(fault is None for fault in faults) == expected_decisions


def test_rewrite_that_switches_script_is_rejected(key_tokenizer):
    original = "The library will close in the summer because its old roof leaks in several places."
    rewrite = original.replace("old", "\u65e7\u7684")
    assert find_strict_fault(original, rewrite, key_tokenizer) == "language changed"
