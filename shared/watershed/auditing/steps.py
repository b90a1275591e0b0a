"""The steps of an audit. Each uploads its inputs, runs its workload, and downloads the result."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from watershed.auditing.owners import OwnerAuditData
from watershed.auditing.planner import PromptWorkload, ScoreWorkload, VerdictWorkload
from watershed.auditing.unusable_answers import discard_unusable_answers
from watershed.contracts.v1.stages_pb2 import ScoreParams
from watershed.contracts.v1.tables_pb2 import (
    CanaryFact,
    LedgerEntry,
    Pair,
    PairLogprobs,
    PairRole,
    Passage,
    Prompt,
    Response,
    TestResult,
)
from watershed.execution.executor import Executor
from watershed.execution.task_graph import Files
from watershed.ledger.protocol import BUNDLE_FORMAT_VERSION, AuditProtocol, QueryConfig
from watershed.watermark.key_refs import make_key_ref


@dataclass(frozen=True)
class Answers:
    """Every query of an audit, with its answer."""

    responses: list[Response] = field(default_factory=list)
    logprobs: list[PairLogprobs] = field(default_factory=list)
    # The log-probabilities under a reference model that the user named.
    reference: list[PairLogprobs] = field(default_factory=list)
    # The responses of the canary test.
    canaries: list[Response] = field(default_factory=list)

    def __add__(self, other: "Answers") -> "Answers":
        return Answers(**{name: rows + getattr(other, name) for name, rows in vars(self).items()})


def _upload_tokenizer(executor: Executor, owner: OwnerAuditData) -> Files:
    return {"tokenizer.json": executor.upload_bytes(owner.key.tokenizer.data, "public")}


def _upload_prompt_inputs(executor: Executor, owner: OwnerAuditData, config: QueryConfig) -> PromptWorkload:
    originals = {}
    if owner.originals:
        originals["originals/0.parquet"] = executor.upload_rows(Passage, owner.originals, "originals")
    strata = []
    for stratum in owner.strata:
        if stratum.pairs and owner.plan.twin_test != "twin_logprob":
            tables = {
                "pairs/0.parquet": executor.upload_rows(Pair, stratum.pairs, "pairs"),
                "rewriter/0.parquet": executor.upload_rows(PairLogprobs, stratum.rewriter, "answers"),
            }
            strata.append((stratum.queries, tables))
    return PromptWorkload(
        owner.plan, config, _upload_tokenizer(executor, owner), originals, strata, owner.key.uses_sites
    )


def make_prompts(executor: Executor, owner: OwnerAuditData, config: QueryConfig) -> list[Prompt]:
    """Return the prompts of `owner` under `config`, with prompts from originals first."""
    prompts = executor.download_rows(Prompt, executor.run(_upload_prompt_inputs(executor, owner, config)))
    return [row for row in prompts if not (row.marked and row.id in owner.skipped_ids)]


def list_scored_pairs(owner: OwnerAuditData) -> list[Pair]:
    """Return the pairs of `owner` that the suspect scores, or [] unless the test is `twin_logprob`."""
    return owner.queried_pairs if owner.plan.twin_test == "twin_logprob" else []


def run_tests(executor: Executor, owners: Sequence[OwnerAuditData], answers: Answers) -> list[TestResult]:
    """Return the uncorrected tests of `owners` on `answers`, by the rules of the current format version."""
    scoring, _ = _upload_scoring_inputs(executor, owners, answers, BUNDLE_FORMAT_VERSION)
    return executor.download_rows(TestResult, executor.run(scoring))


def judge_answers(
    executor: Executor,
    protocol_json: str,
    owners: Sequence[OwnerAuditData],
    answers: Answers,
    earlier_responses: Sequence[Response] = (),
) -> dict[str, bytes]:
    """Score the `answers` of `owners` on `executor`, and return results.json and report.html by name.

    `protocol_json` is the serialized `AuditProtocol`. `earlier_responses` come from the audit in `--before`.
    """
    format_version = AuditProtocol.model_validate_json(protocol_json).format_version
    scoring, answer_files = _upload_scoring_inputs(executor, owners, answers, format_version)
    earlier_shard = executor.upload_rows(Response, earlier_responses, "answers")
    evaluator_files = answer_files | {"earlier_responses/0.parquet": earlier_shard}
    outputs = executor.run(VerdictWorkload(protocol_json, scoring, evaluator_files))
    return {name: executor.download_bytes(artifact) for name, artifact in outputs.items()}


def _upload_scoring_inputs(
    executor: Executor, owners: Sequence[OwnerAuditData], answers: Answers, format_version: int
) -> tuple[ScoreWorkload, Files]:
    """Return the workload that tests `owners`, and the uploaded tables of `answers`."""
    responses = answers.responses
    if format_version >= 2:
        responses = discard_unusable_answers(responses, [owner.plan for owner in owners])
    answer_files = {
        "responses/0.parquet": executor.upload_rows(Response, responses, "answers"),
        "logprobs/0.parquet": executor.upload_rows(PairLogprobs, answers.logprobs, "answers"),
    }
    if answers.canaries:
        answer_files["canary_responses/0.parquet"] = executor.upload_rows(
            Response, answers.canaries, "answers"
        )
    groups = defaultdict(list)
    for owner in owners:
        group_key = (owner.key.scheme, owner.key.tokenizer, owner.plan.penalize_missing, *owner.plan.tests)
        groups[group_key].append(owner)
    jobs = [
        job
        for group in groups.values()
        for job in _upload_scoring_jobs(executor, group, answers, answer_files, format_version)
    ]
    return ScoreWorkload(jobs), answer_files


def _upload_scoring_jobs(
    executor: Executor,
    group: Sequence[OwnerAuditData],
    answers: Answers,
    answer_files: Files,
    format_version: int,
) -> Iterator[tuple[ScoreParams, Files]]:
    """Yield the scorer's tasks for a `group` of owners with the same scheme, tokenizer and tests."""
    keys = [make_key_ref(owner.key) for owner in group]
    plan = group[0].plan
    tokenizer = _upload_tokenizer(executor, group[0])
    if format_version == 1 and "key" in plan.tests:
        released = executor.upload_rows(Passage, (row for owner in group for row in owner.released), "public")
        yield ScoreParams(keys=keys, tests=["release"]), tokenizer | {"texts/0.parquet": released}
    if not plan.tests:
        # Nothing is known about these prompts, and any response may draw on any owner.
        unlabelled = (Response(prompt=row.prompt, text=row.text) for row in answers.responses)
        answer_files = {"responses/0.parquet": executor.upload_rows(Response, unlabelled, "answers")}
    coins = (row for owner in group for row in owner.coins)
    roles = (row for owner in group for row in owner.roles)
    rewriter_logprobs = (row for owner in group for stratum in owner.strata for row in stratum.rewriter)
    inputs = {
        "ledger/0.parquet": executor.upload_rows(LedgerEntry, coins, "ledger"),
        "roles/0.parquet": executor.upload_rows(PairRole, roles, "ledger"),
        "rewriter/0.parquet": executor.upload_rows(PairLogprobs, rewriter_logprobs, "answers"),
        "reference/0.parquet": executor.upload_rows(PairLogprobs, answers.reference, "answers"),
    }
    if plan.canary_facts:
        facts = (row for owner in group for row in owner.canary_facts)
        inputs["canary_facts/0.parquet"] = executor.upload_rows(CanaryFact, facts, "ledger")
    params = ScoreParams(
        keys=keys,
        tests=plan.tests or ["key_marked"],
        bundle_version=format_version,
        penalize_missing=plan.penalize_missing,
    )
    yield params, tokenizer | answer_files | inputs
