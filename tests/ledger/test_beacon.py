"""Beacon verification, on real rounds of drand quicknet that the League of Entropy published."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from watershed.ledger.beacon import get_round_time, parse_round, verify_signature

SIGNATURES = {
    123: "b75c69d0b72a5d906e854e808ba7e2accb1542ac355ae486d591aa9d43765482e26cd02df835d3546d23c4b13e0dfc92",
    1000: "b44679b9a59af2ec876b1a6b1ad52ea9b1615fc3982b19576350f93447cb1125e342b73a8dd2bacbe47e4b6b63ed5e39",
}
RANDOMNESS = {
    123: "fb8f7bc29bf24db51871ec8c79f3a1e4bd0557bc0dfcee9ed1d924e69d1c60dc",
    1000: "fe290beca10872ef2fb164d2aa4442de4566183ec51c56ff3cd603d930e54fdd",
}


@pytest.mark.parametrize("round_number", SIGNATURES)
def test_signature_is_valid_only_for_its_round(round_number):
    assert verify_signature(round_number, SIGNATURES[round_number]) == RANDOMNESS[round_number]
    assert verify_signature(round_number + 1, SIGNATURES[round_number]) is None


@given(st.integers(0, 383))
def test_signature_with_flipped_bit_is_rejected(bit):
    corrupted_signature = int(SIGNATURES[1000], 16) ^ (1 << bit)
    assert verify_signature(1000, f"{corrupted_signature:096x}") is None


@pytest.mark.parametrize("signature", ["", "xyz", "ab", "c0" + "00" * 47, SIGNATURES[1000] + "00"])
def test_malformed_signature_is_rejected(signature):
    assert verify_signature(1000, signature) is None


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("drand quicknet, round 31000000", 31_000_000),
        ("Quicknet round 31,000,000", 31_000_000),
        ("drand quicknet, round 5 or 6", None),
        ("round 7 of another beacon", None),
    ],
)
def test_parse_round_accepts_only_unambiguous_names(name, expected):
    assert parse_round(name) == expected


def test_round_time_matches_published_time():
    assert get_round_time(1000).isoformat() == "2023-08-23T15:59:24+00:00"
