"""A small, seeded version of the substitution scenarios of `make calibration`."""

import pytest

from benchmarks.calibration import substitution
from benchmarks.calibration.cells import FAMILYWISE_LEVEL, compute_familywise_p


@pytest.mark.parametrize("scenario", substitution.SCENARIOS, ids=lambda scenario: scenario.name)
def test_non_member_is_accused_only_if_the_affected_pairs_are_dropped(scenario):
    behaviour = "knows the originals"
    assert compute_familywise_p(scenario.measure_rejections(behaviour, 1)) > FAMILYWISE_LEVEL
    # The new coins of corrected sites dilute this fault, so one key cannot expose it.
    key_count = 2 if scenario.name == "corrections" else 1
    planted_cells = scenario.measure_rejections(behaviour, key_count, planted=True)
    assert compute_familywise_p(planted_cells) <= FAMILYWISE_LEVEL


@pytest.mark.parametrize("behaviour", ["echoes the prompt", "trained on earlier queries"])
def test_queries_do_not_reveal_the_coins(behaviour):
    _, reverts, _ = substitution.SCENARIOS
    assert compute_familywise_p(reverts.measure_rejections(behaviour, 1)) > FAMILYWISE_LEVEL
