"""The losses of the unlearning methods, and the verdicts on an unlearned model."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from watershed.contracts.v1.stages_pb2 import ModelRef
from watershed.engine.logprobs import compute_packed_logprobs
from watershed.engine.model import LanguageModel
from watershed_services.evaluator.unlearning import ModelHealth, judge_unlearning
from watershed_services.trainer.distributed.process_group import ProcessGroup
from watershed_services.trainer.objectives import build_unlearning_objective
from watershed_services.trainer.unlearners.gradient_difference import GradientDifference
from watershed_services.trainer.unlearners.npo import NPO

HEALTHY = ModelHealth(retain_perplexity=1.0, forget_perplexity=1.1, variety=0.9)


def test_forget_losses_match_a_worked_example():
    current_logprobs = torch.tensor([-10.0, -30.0])
    reference_logprobs = torch.tensor([-10.0, -20.0])
    # 8 tokens with a summed log-probability of -40 have a cross-entropy of 5, which is negated.
    assert GradientDifference().forget_losses(current_logprobs, reference_logprobs, 4).mean() == -5
    # These are -20 log sigmoid(0) and -20 log sigmoid(1).
    expected_npo_losses = [20 * math.log(2), 20 * math.log(1 + 1 / math.e)]
    npo_losses = NPO().forget_losses(current_logprobs, reference_logprobs, 4)
    assert npo_losses.tolist() == pytest.approx(expected_npo_losses)


@pytest.mark.parametrize(
    "unlearner", [GradientDifference(batch_size=2), NPO(batch_size=2, retain_weight=0.5)]
)
def test_unlearning_step_matches_the_published_formula(model_directory, unlearner):
    model = LanguageModel.load(ModelRef(name=str(model_directory)), torch.float32)
    reference = LanguageModel.load(ModelRef(name=str(model_directory)), torch.float32)
    forget_texts = [[5, 6, 7], [8, 9, 10, 11, 12]]
    retain_texts = [[20, 21], [22, 23, 24, 25]]
    forget_logprobs = torch.stack([compute_packed_logprobs(reference, [text]).sum() for text in forget_texts])
    retain_loss = -compute_packed_logprobs(reference, retain_texts).mean()
    if isinstance(unlearner, NPO):
        log_ratios = forget_logprobs - forget_logprobs.detach()
        expected_loss = (-20 * torch.sigmoid(-0.1 * log_ratios).log()).mean() + 0.5 * retain_loss
    else:
        expected_loss = forget_logprobs.sum() / 6 + retain_loss
    expected_loss.backward()

    objective = build_unlearning_objective(
        model, ProcessGroup(), forget_texts, retain_texts, unlearner, seed=0
    )
    run_first_step = next(objective.steps)
    result = run_first_step()
    assert result.loss == pytest.approx(expected_loss.item(), abs=1e-4)
    assert result.token_count == 10
    for actual, expected in zip(model.network.parameters(), reference.network.parameters(), strict=True):
        torch.testing.assert_close(actual.grad, expected.grad, atol=1e-4, rtol=1e-3)


def make_audit(z_score, evidence=1000):
    """Return an owner's audit result with one key test."""
    test = {"name": "key", "z": z_score, "exact": True, "tried": evidence, "p_value": 0.5}
    return {"verdict": "detected" if z_score > 3.7 else "not_detected", "tests": [test]}


@pytest.mark.parametrize(
    ("before", "after", "health", "expected"),
    [
        (make_audit(9), make_audit(0.3), HEALTHY, "removed"),
        (make_audit(9), make_audit(5), HEALTHY, "residual"),
        (make_audit(9), make_audit(-4), HEALTHY, "over_unlearned"),
        (make_audit(9), make_audit(0), ModelHealth(1.0, 40, 0.9), "over_unlearned"),
        (make_audit(9), make_audit(0), ModelHealth(3.0, 3.0, 0.9), "damaged"),
        (make_audit(9), make_audit(0), ModelHealth(1.0, 1.0, 0.01), "damaged"),
        (make_audit(1), make_audit(0), HEALTHY, "no_resolution"),
        (make_audit(4), make_audit(3), HEALTHY, "no_resolution"),
        (make_audit(9), make_audit(0) | {"verdict": "inconclusive"}, HEALTHY, "no_resolution"),
        (make_audit(9), make_audit(0, evidence=50), HEALTHY, "no_resolution"),
    ],
)
def test_unlearning_verdict_depends_on_audits_and_model_health(before, after, health, expected):
    assert judge_unlearning(before, after, health, make_audit(0.2)).verdict == expected


AUDITS = st.floats(-20, 20).map(make_audit)
RATIOS = st.floats(0, 1e9) | st.just(math.nan)


@given(AUDITS, AUDITS, AUDITS, RATIOS, RATIOS, st.floats(0, 2))
def test_collapsed_model_never_gets_the_verdict_removed(
    before, after, oracle, retain_ratio, forget_ratio, variety
):
    collapsed_cases = [
        ModelHealth(2 + retain_ratio, forget_ratio, variety),
        ModelHealth(retain_ratio, 2 + forget_ratio, variety),
        ModelHealth(retain_ratio, forget_ratio, variety / 5),
    ]
    for health in collapsed_cases:
        assert judge_unlearning(before, after, health, oracle).verdict != "removed"
