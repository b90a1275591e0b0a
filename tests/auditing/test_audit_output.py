"""The printed result of an audit gives the bound, and anything that weakened the audit."""

from pathlib import Path

import pytest

from tests.support.audit_reports import make_bound, make_owner
from watershed.cli.audit_output import print_audit


@pytest.fixture
def print_results(capsys):
    def print_and_capture(owner, **fields):
        results = {
            "suspect": "model",
            "alpha": 0.001,
            "access": {"passed_control": True},
            "owners": [owner[1]],
            "unlearning": [],
            "controls": {"asked": 16, "passed": 16, "usable": True},
            "commonest_error": None,
        }
        print_audit(results | fields, Path("out"))
        return capsys.readouterr().out

    return print_and_capture


def test_bound_is_rounded_up(print_results):
    output = print_results(make_owner("not_detected", bound=make_bound(at_most=0.5171), stopped_early=True))
    assert "at most 51.8% over 2,500 pairs, with 95% confidence. The audit stopped early." in output


@pytest.mark.parametrize(
    ("fields", "expected_line"),
    [
        ({"controls": {"asked": 16, "passed": 15, "usable": True}}, "Controls: 1 of 16 failed.\n"),
        ({"controls": {"asked": 16, "passed": 2, "usable": False}}, "14 of 16 failed. A test whose"),
        ({"access": {"chat": True}}, "failed the probe's positive control"),
        ({"access": {"passed_control": True, "sampled": True}}, "its answers were sampled"),
        ({"commonest_error": {"message": "429\x1b[2J", "count": 12}}, r"Commonest error (12): 429\x1b[2J"),
    ],
)
def test_warning_is_printed(print_results, fields, expected_line):
    assert expected_line in print_results(make_owner("detected"), **fields)


def test_clean_detection_has_no_warning(print_results):
    assert len(print_results(make_owner("detected")).splitlines()) == 4


def test_canary_bound_is_printed(print_results):
    canary_bound = {"facts": 200, "share": 0.125, "at_most": 0.17, "confidence": 0.95}
    output = print_results(make_owner("not_detected", plan={"twin_test": None}, canary_bound=canary_bound))
    assert "canaries of Daily Planet: at most 17.0% over 200 facts" in output
