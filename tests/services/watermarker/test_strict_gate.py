"""Tests of the strict gate for prose."""

import pytest

from tests.support.inputs import SMALL_CHAT_MODEL, load_key_tokenizer
from watershed_services.watermarker.gates.strict import find_strict_fault

ORIGINAL = "Okonkwo told Reuters that prices rose 3.5% in 2019 and two shops did not open."


@pytest.mark.parametrize(
    ("old", "new", "expected_fault"),
    [
        ("rose", "went up by", None),
        ("rose", "increased", None),
        ("rose", "declined", "meaning reversed"),
        ("rose", "rose approximately", "numbers changed"),
        ("Okonkwo told", "Speaking to us, Okonkwo told", None),
        ("3.5%", "3.5", "numbers changed"),
        ("3.5% in 2019", "2019 in 3.5%", "numbers changed"),
        ("3.5%", "over 3.5%", "numbers changed"),
        (" that prices rose 3.5% in 2019 and", ": 3.5% 2019", "length changed"),
        ("two", "three", "numbers changed"),
        ("Okonkwo", "He", "names changed"),
        ("Reuters", "Reuters in Lagos", "names changed"),
        ("did not open", "opened", "negation changed"),
        ("Okonkwo", "Here is a rewrite: Okonkwo", "talks about the task"),
        ("prices", '"prices"', "adds markup"),
        ("Okonkwo", "- Okonkwo", "adds markup"),
        ("open.", "open, and", "cut short"),
        ("rose", "rose and rose and rose and rose", "loops"),
        (
            ORIGINAL,
            "Okonkwo dijo a Reuters que los precios subieron 3.5% en 2019 y que two tiendas no abrieron.",
            "language changed",
        ),
    ],
)
def test_strict_gate_returns_the_rejection_reason(old, new, expected_fault):
    rewrite = ORIGINAL.replace(old, new)
    assert find_strict_fault(ORIGINAL, rewrite, load_key_tokenizer(SMALL_CHAT_MODEL)) == expected_fault
