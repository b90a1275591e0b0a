"""The sample sizes that `mark` and `audit --dry-run` print, and how an owner's pairs compare with them."""

import json
import math

import pytest
from scipy.stats import binom

from tests.support.inputs import make_keys
from watershed.auditing import power
from watershed.cli.needs_output import print_comparison, print_corpus_needs

MEASUREMENTS = [
    {"method": "rewriting", "training": "one epoch", "access": "chat", "z_squared": 0.1, "queries": 10},
    {"method": "rewriting", "training": "one epoch", "access": "logprobs", "z_squared": 1, "queries": 2},
    {"method": "substitution", "training": "one epoch", "access": "logprobs", "z_squared": 0.2, "queries": 2},
    {"method": "substitution", "training": "diluted", "access": "text", "z_squared": 0.1, "queries": 1},
]


@pytest.fixture
def estimate_needs(tmp_path, monkeypatch, key_tokenizer):
    (tmp_path / "needs.json").write_text(json.dumps(MEASUREMENTS))
    monkeypatch.setattr(power, "files", lambda _: tmp_path)

    def estimate_for_schemes(*schemes):
        keys = [key for scheme in schemes for key in make_keys(1, scheme, key_tokenizer)]
        return power.estimate_sample_sizes(keys, 0.001)

    return estimate_for_schemes


@pytest.fixture
def print_needs(estimate_needs, capsys):
    def print_and_capture(*schemes, pair_count=0):
        print_corpus_needs("This corpus:", pair_count, estimate_needs(*schemes))
        return "\n".join(" ".join(line.split()) for line in capsys.readouterr().out.splitlines())

    return print_and_capture


def test_rows_are_ordered_pre_trained_then_fine_tuned_then_chat(estimate_needs):
    assert [row["suspect"] for row in estimate_needs("kgw")] == ["pre-trained"] * 6 + ["fine-tuned", "chat"]


def test_every_row_keeps_the_released_fields(estimate_needs):
    for row in estimate_needs("kgw", "substitution"):
        assert row.keys() >= {"training", "access", "pairs", "queries"}


def test_pre_trained_pairs_give_an_exact_sign_test_about_90_percent_power(estimate_needs):
    rows = [row for row in estimate_needs("substitution") if row["suspect"] == "pre-trained"]
    for row in rows:
        # A first audit spends half of alpha.
        threshold = binom.isf(0.0005, row["pairs"], 0.5)
        assert math.isclose(binom.sf(threshold, row["pairs"], row["effect"]), 0.9, abs_tol=0.05)


def test_pre_trained_figures_are_credited(print_needs):
    assert "From Hubble (Wei et al., 2025):" in print_needs("substitution")


def test_substitution_key_gets_only_its_own_rows(print_needs):
    output = print_needs("substitution")
    assert "trained for logprobs text\none epoch 100 (200) unknown\ndiluted unknown 210 (210)\n" in output
    assert "rewriting" not in output
    assert "Behind a chat API: no estimate" in output


def test_keys_of_both_methods_get_a_table_each(print_needs):
    headings = [line for line in print_needs("kgw", "substitution").splitlines() if "marked by" in line]
    assert headings == [
        "A small model, fine-tuned on text marked by rewriting:",
        "A small model, fine-tuned on text marked by substitution:",
        "Behind a chat API, and fine-tuned on text marked by rewriting:",
    ]


@pytest.mark.parametrize(
    ("pair_count", "pre_trained_count", "fine_tuned_count"),
    [(0, 0, 0), (100, 1, 1), (5799, 4, 2), (5800, 5, 2)],
)
def test_comparison_counts_the_covered_cases(print_needs, pair_count, pre_trained_count, fine_tuned_count):
    output = print_needs("substitution", pair_count=pair_count)
    assert (
        f"{pre_trained_count} of the 6 pre-trained cases and {fine_tuned_count} of the 2 fine-tuned" in output
    )
    assert ("Too few for text seen once in pre-training" in output) == (pair_count < 5800)


@pytest.mark.parametrize(
    ("access", "expected_comparison"),
    [("text", "enough for 1 of the 1 fine-tuned cases."), ("chat", "no figure above is for its access.")],
)
def test_comparison_uses_only_the_available_access(estimate_needs, capsys, access, expected_comparison):
    print_comparison("Ash:", {access: 1_000_000}, estimate_needs("substitution"))
    assert capsys.readouterr().out.startswith(f"Ash: {expected_comparison}\n  Without log-probabilities")
