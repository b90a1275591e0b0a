"""The generator's membership scores, judge labels and utility tasks."""

import math
import zlib
from contextlib import chdir

import lm_eval
import pytest
import torch
import transformers
from lm_eval.tasks import TaskManager

from tests.support import tiny
from tests.support.stages import run_stage
from watershed import WatershedError
from watershed.benchmark.sources import pack_as_single_file
from watershed.benchmark.spec.models import PAPER_TASKS
from watershed.common.parquet import read_rows
from watershed.contracts.v1.stages_pb2 import GenerateParams, ModelRef
from watershed.contracts.v1.tables_pb2 import Passage, TaskScores
from watershed.engine.logprobs import compute_token_moments
from watershed.engine.model import LanguageModel
from watershed_services.generator.operations.judge import parse_label
from watershed_services.generator.operations.membership import compute_membership_scores


def test_membership_scores_match_a_worked_example():
    # The z-scores are 1, -0.5, -3, -1 and 0. The last token has zero variance, which must not give NaN.
    moments = [(-1, -2, 1), (-4, -3, 4), (-2, -0.5, 0.25), (-8, -5, 9), (0, 0, 0)]
    likelihood = compute_membership_scores(Passage(text="abc"), moments, k=0.4)
    assert likelihood.loss == -3
    assert likelihood.min_k == -6
    assert likelihood.min_k_pp == -2
    assert likelihood.zlib_ratio == -3 / len(zlib.compress(b"abc"))
    assert compute_membership_scores(Passage(text="abc"), moments[:2], k=0.2).min_k == -4


def test_token_moments_match_the_full_distribution(model_directory):
    model = LanguageModel.load(ModelRef(name=str(model_directory)), torch.float32)
    reference_model = transformers.AutoModelForCausalLM.from_pretrained(model_directory)
    texts = tiny.make_sentences(5, word_count=20)
    for token_ids, moments in zip(model.encode(texts), compute_token_moments(model, texts), strict=True):
        logits = reference_model(torch.tensor([token_ids])).logits[0, :-1]
        distributions = logits.double().log_softmax(-1)
        target_logprobs = distributions[range(len(distributions)), token_ids[1:]]
        means = (distributions.exp() * distributions).sum(-1)
        variances = (distributions.exp() * distributions**2).sum(-1) - means**2
        expected = torch.stack([target_logprobs, means, variances], dim=1)
        torch.testing.assert_close(torch.tensor(moments).double(), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_membership_scores_are_finite_for_short_texts_in_half_precision(model_directory, dtype):
    model = LanguageModel.load(ModelRef(name=str(model_directory)), dtype)
    model.network.lm_head.weight.data *= 300  # The distribution becomes one-hot, so its variance is 0.
    texts = [""] + [tiny.make_sentences(1, word_count=word_count)[0] for word_count in (1, 2, 3, 4)]
    for text, moments in zip(texts, compute_token_moments(model, texts), strict=True):
        likelihood = compute_membership_scores(Passage(text=text), moments, 0.2)
        assert math.isfinite(likelihood.loss)
        assert math.isfinite(likelihood.zlib_ratio)
        assert math.isfinite(likelihood.min_k)
        assert math.isfinite(likelihood.min_k_pp)


@pytest.mark.parametrize(
    ("answer", "expected_label"),
    [
        ("Faithful.", "faithful"),
        ("**UNFAITHFUL**", "unfaithful"),
        ("The rewrite is partially faithful", "partial"),
        ("It is not faithful", "unreadable"),
        ("It isn't faithful", "unreadable"),
        ("faithful, partial or unfaithful", "unreadable"),
        ("", "unreadable"),
    ],
)
def test_parse_label_requires_exactly_one_label_without_negation(answer, expected_label):
    assert parse_label(answer) == expected_label


def test_utility_scores_match_the_harness_on_a_local_task(tmp_path, model_directory):
    task_directory = tiny.write_task(tmp_path / "tasks")
    with pack_as_single_file("tasks", tmp_path) as archive_path:
        (tmp_path / "in/tasks/1").mkdir(parents=True)
        (tmp_path / "in/tasks/1/tasks").write_bytes(archive_path.read_bytes())
    params = GenerateParams(model={"name": str(model_directory)}, utility={"tasks": ["next_word"]})
    run_stage("generator", params, tmp_path)
    (task_scores,) = read_rows(tmp_path / "out", TaskScores)

    task_manager = TaskManager(include_path=task_directory, include_defaults=False)
    with chdir(task_directory):
        expected = lm_eval.simple_evaluate(
            "hf", {"pretrained": str(model_directory)}, ["next_word"], device="cpu", task_manager=task_manager
        )
    assert list(task_scores.scores) == [sample["acc"] for sample in expected["samples"]["next_word"]]
    assert 0 < sum(task_scores.scores) < 12


def test_paper_tasks_are_known_and_a_misspelled_task_gets_a_suggestion(tmp_path, model_directory):
    params = GenerateParams(
        model={"name": str(model_directory)}, utility={"tasks": [*PAPER_TASKS, "helaswag"]}
    )
    with pytest.raises(WatershedError, match=r"'helaswag'\. Did you mean 'hellaswag'"):
        run_stage("generator", params, tmp_path)
