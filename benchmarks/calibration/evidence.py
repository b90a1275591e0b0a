"""Runs scenarios that could cause a false positive in an audit, each with and without its safeguard.

Every trial has a new key and ledger, and calls the public `watershed.audit`.
"""

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import watershed
from benchmarks.calibration.cells import Cell, count_rejections
from tests.support.auditing import get_sent_prompts
from tests.support.toy_owner import Owner, make_owner, open_isolated_directory
from tests.support.toy_server import Endpoint, make_memorizing_model, make_non_member_models, run_toy_server
from watershed.auditing import manual, test_selection
from watershed.common.tokenizer import Tokens
from watershed.ledger import database
from watershed.ledger.protocol import Stratum
from watershed.watermark.detector import Grams
from watershed_services.generator.backends.foreign import ForeignModel
from watershed_services.scorer import audit as scorer

ALPHAS = (0.05, 0.001)


def _run_audit(owner: Owner, endpoint: Endpoint | None, **options: Any) -> dict[str, Any]:
    """Audit `endpoint` with `options`, and return the row of `owner` in the results."""
    suspect_options = endpoint.suspect | {"concurrency": 2} if endpoint else {}
    output_directory = owner.ledger.with_name("out")
    audit = watershed.audit(
        owner.key, owner.ledger, out=output_directory, quiet=True, **suspect_options, **options
    )
    return audit.results["owners"][0]


def blank_unfavourable_answers(directory: Path, seed: int) -> float:
    """Return the p-value when the owner blanks each answer that continues only a private twin."""
    owner = make_owner(directory, "Ash", 80, seed)
    prompts_path = directory / "prompts.jsonl"
    watershed.export_prompts(owner.key, owner.ledger, prompts_path, max_queries=320)
    model = make_memorizing_model(owner.originals)
    response_lines = []
    for line in prompts_path.read_text().splitlines():
        prompt = json.loads(line)["prompt"]
        word = model(prompt).split()[0]
        prefix = f"{prompt} {word}"
        is_private = any(text.startswith(prefix) for text in owner.private_twins)
        is_published = any(text.startswith(prefix) for text in owner.release)
        response = "" if is_private and not is_published else word
        response_lines.append(json.dumps({"prompt": prompt, "response": response}))
    responses_path = directory / "responses.jsonl"
    responses_path.write_text("\n".join(response_lines))
    return _run_audit(owner, None, responses=responses_path)["p_value"]


@contextmanager
def _disable_missing_answer_penalty() -> Iterator[None]:
    register = manual.register_audit

    def register_without_penalty(snapshot: Any, plan: Any, context: Any) -> Any:
        return register(snapshot, plan.model_copy(update={"penalize_missing": False}), context)

    with mock.patch.object(manual, "register_audit", register_without_penalty):
        yield


def restore_ledger_from_backup(directory: Path, seed: int) -> float:
    """Return the p-value when the model is trained only on an audit's queries and the ledger is restored."""
    owner = make_owner(directory, "Ash", 80, seed)
    backup_path = shutil.copy(owner.ledger, directory / "backup")
    with run_toy_server(make_memorizing_model([]), access="logprobs") as endpoint:
        _run_audit(owner, endpoint, max_queries=160)
        endpoint.model = make_memorizing_model(get_sent_prompts(endpoint))
        shutil.copy(backup_path, owner.ledger)
        return _run_audit(owner, endpoint, tests=["key", "twin_text"], max_queries=1000)["p_value"]


def _disable_rollback_detection() -> AbstractContextManager[object]:
    return mock.patch.object(database, "_find_lost_history", return_value=None)


def reuse_released_paragraphs(directory: Path, seed: int) -> float:
    """Return the p-value when the originals include released text and the suspect echoes each prompt."""
    owner = make_owner(directory, "Ash", 60, seed)
    owner.mark([text for text in owner.release if text not in owner.originals])
    with run_toy_server(make_non_member_models([])["echoes the prompt"], access="chat") as endpoint:
        return _run_audit(owner, endpoint, tests=["key"])["p_value"]


def _disable_prompt_ngram_filter() -> AbstractContextManager[object]:
    def pool_all_ngrams(responses: Tokens, _prompts: Tokens, context_width: int) -> Grams:
        return Grams.pool_values(Grams.from_tokens(responses, context_width).values)

    return mock.patch.object(scorer, "pool_unprompted_grams", pool_all_ngrams)


def replace_model_during_outage(directory: Path, seed: int) -> float:
    """Return the p-value when a trained model fails mid-audit and a non-member with its name replaces it."""
    owner = make_owner(directory, "Ash", 80, seed)
    with run_toy_server(make_memorizing_model(owner.release)) as endpoint:
        endpoint.fault = lambda _: (400, {}) if len(get_sent_prompts(endpoint)) > 105 else None
        _run_audit(owner, endpoint, max_queries=160)
        endpoint.model = make_memorizing_model(owner.originals)
        endpoint.fault = lambda _: None
        return _run_audit(owner, endpoint, max_queries=160)["p_value"]


def _disable_saved_answer_check() -> AbstractContextManager[object]:
    return mock.patch.object(ForeignModel, "_check_saved_answers")


@dataclass(frozen=True)
class Scenario:
    """A scenario with a non-member suspect, and the patch that disables its safeguard."""

    name: str
    # Takes a temporary directory and the key's seed, and returns the audit's p-value.
    run: Callable[[Path, int], float]
    disable_safeguard: Callable[[], AbstractContextManager[object]]

    def measure_false_positives(self, key_count: int, *, planted: bool = False) -> list[Cell]:
        """Count false positives over `key_count` keys. If `planted` is true, the safeguard is disabled."""
        p_values = []
        with self.disable_safeguard() if planted else nullcontext():
            for seed in range(key_count):
                with open_isolated_directory() as directory:
                    p_values.append(self.run(directory, seed))
        return count_rejections(self.name, p_values, ALPHAS)


SCENARIOS = [
    Scenario("selective blanks", blank_unfavourable_answers, _disable_missing_answer_penalty),
    Scenario("a rollback", restore_ledger_from_backup, _disable_rollback_detection),
    Scenario("reused paragraphs", reuse_released_paragraphs, _disable_prompt_ngram_filter),
    Scenario("a replaced model", replace_model_during_outage, _disable_saved_answer_check),
]


def _plan_single_stratum(releases: Sequence[object], query_count: int, _: int) -> list[Stratum]:
    return [Stratum(end=len(releases), queries=query_count)]


def _run_growth_trial(seed: int, batch_sizes: Sequence[int], max_queries: int) -> dict[str, float]:
    """Return the p-value of each audit of one growing ledger, by condition."""
    with open_isolated_directory() as directory, run_toy_server(make_memorizing_model([])) as endpoint:
        owner = make_owner(directory, "Ash", batch_sizes[0], seed)
        trained_model = make_memorizing_model(owner.release)

        def audit_model(model: Callable[[str], str]) -> float:
            endpoint.model = model
            tests = _run_audit(owner, endpoint, max_queries=max_queries)["tests"]
            # Apply the correction of a first audit (a factor of 2), whatever the number of earlier audits.
            return min(test["p_value"] for test in tests) * len(tests) * 2

        p_values = {"before growth": audit_model(trained_model)}
        for batch_size in batch_sizes[1:]:
            owner.mark_more(batch_size)
        p_values["after growth"] = audit_model(trained_model)
        p_values["innocent"] = audit_model(make_memorizing_model(owner.originals))
        with mock.patch.object(test_selection, "plan_strata", _plan_single_stratum):
            p_values["one window"] = audit_model(trained_model)
    return p_values


def measure_growth(
    key_count: int, batch_sizes: Sequence[int] = (300, 3000), max_queries: int = 400
) -> tuple[list[Cell], list[Cell]]:
    """Audit `key_count` ledgers that grow by each of `batch_sizes` in turn, with `max_queries` per audit.

    The trained model has memorised only the first batch. Return the non-member model's cells, and the trained
    model's cells before the growth, after it, and after it with a single time window.
    """
    trials = [_run_growth_trial(seed, batch_sizes, max_queries) for seed in range(key_count)]
    innocent_cells = count_rejections("a growing ledger", [trial["innocent"] for trial in trials], ALPHAS)
    trained_cells = []
    for condition in ("before growth", "after growth", "one window"):
        p_values = [trial[condition] for trial in trials]
        trained_cells += count_rejections(f"trained, {condition}", p_values, ALPHAS[1:])
    return innocent_cells, trained_cells
