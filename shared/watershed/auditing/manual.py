"""Audits a suspect that is queried manually: exports a file of prompts, and reads a file of responses."""

import csv
import io
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from watershed.auditing.owners import Owner, OwnerAuditData, load_owner_data, make_untested_owner
from watershed.auditing.queries import list_canary_queries, mix_controls
from watershed.auditing.registration import AuditContext, register_audit
from watershed.auditing.steps import Answers, make_prompts
from watershed.auditing.test_selection import withhold_pairs
from watershed.common.atomic_files import create_private_file
from watershed.common.escaping import escape_csv_formula
from watershed.contracts.v1.tables_pb2 import Prompt, Response
from watershed.corpus import read_documents
from watershed.errors import WatershedError
from watershed.execution.executor import Executor
from watershed.ledger import audit_log
from watershed.ledger.database import open_ledger
from watershed.ledger.protocol import OwnerTestPlan, QueryConfig
from watershed.ledger.snapshot import LedgerSnapshot
from watershed.watermark.controls import CONTROLS, Control

_MAX_RESPONSES = 1_000_000


def check_export_path(path: Path) -> None:
    """Raise if `path` already exists, or if its suffix is not .jsonl or .csv."""
    if path.suffix.lower() not in (".jsonl", ".csv"):
        raise WatershedError(f"--export-prompts must end in .jsonl or .csv, got {path}.")
    if path.exists():
        raise WatershedError(
            f"{path} already exists and may contain responses. Pass a new path to --export-prompts."
        )


def write_prompts(path: Path, prompts: Sequence[Prompt], canary_queries: Sequence[Prompt] = ()) -> int:
    """Write the distinct `prompts`, `canary_queries` and positive controls to `path`, and return their count.

    Prompts from originals come first, because the suspect could learn the watermark from the twins.
    """
    key_prompts = [row for row in prompts if not row.marked]
    twin_prompts = mix_controls([row for row in prompts if row.marked], Control.make_prompt)
    texts = list(dict.fromkeys(row.prompt for row in (*canary_queries, *key_prompts, *twin_prompts)))
    if path.suffix.lower() == ".csv":
        buffer = io.StringIO()
        writer = csv.writer(buffer)
        writer.writerow(["prompt", "response"])
        writer.writerows([escape_csv_formula(text), ""] for text in texts)
        create_private_file(path, buffer.getvalue().encode("utf-8-sig"))
    else:
        lines = (json.dumps({"prompt": text}, ensure_ascii=False) + "\n" for text in texts)
        create_private_file(path, "".join(lines).encode())
    return len(texts)


def _normalize_prompt(prompt: str) -> str:
    """Collapse the whitespace of `prompt`, and strip the leading apostrophe that a spreadsheet may keep."""
    return " ".join(prompt.strip().lstrip("'").split())


def read_answers(
    path: Path,
    executor: Executor,
    owners: Sequence[Owner],
    context: AuditContext,
    earlier_plans: Mapping[str, OwnerTestPlan],
) -> tuple[list[OwnerAuditData], Answers]:
    """Register an audit of the responses in `path`, and return the samples of `owners` and the answers.

    `executor` rebuilds the exported prompts, and the ledgers record `context`. `earlier_plans` has the plans
    of the audit in `--before`, by key fingerprint.
    """
    rows = []
    candidates: dict[str, set[str]] = {}
    for document in read_documents(path, "response", "prompt"):
        rows.append(Response(prompt=document.label, text=document.text))
        texts = candidates.setdefault(_normalize_prompt(document.label), set())
        if re.search(r"\w", document.text):
            texts.add(document.text.strip())
        if len(rows) > _MAX_RESPONSES:
            raise WatershedError(
                f"{path} exceeds the limit of {_MAX_RESPONSES:,} responses. Use `watershed detect` instead."
            )
    # The owner could have chosen among several answers to one prompt, so those count as missing too.
    answers = {prompt: texts.pop() if len(texts) == 1 else "" for prompt, texts in candidates.items()}
    owner_data = []
    responses = []
    for owner in owners:
        earlier_plan = earlier_plans.get(owner.key.fingerprint)
        data, prompts = _match_export(executor, owner, answers, context, earlier_plan)
        owner_data.append(data)
        for row in prompts:
            text = answers[_normalize_prompt(row.prompt)]
            responses.append(
                Response(id=row.id, owner=row.owner, prompt=row.prompt, marked=row.marked, text=text)
            )
    if any(row.marked for row in responses):
        for control in CONTROLS:
            text = answers.get(_normalize_prompt(control.prompt), "")
            responses.append(Response(id=control.id, prompt=control.prompt, marked=True, text=text))
    canary_responses = [
        Response(
            id=row.id, owner=row.owner, prompt=row.prompt, text=answers.get(_normalize_prompt(row.prompt), "")
        )
        for row in list_canary_queries(owner_data)
    ]
    if not all(data.plan.tests for data in owner_data):
        matched_prompts = {_normalize_prompt(row.prompt) for row in responses + canary_responses}
        responses += [row for row in rows if _normalize_prompt(row.prompt) not in matched_prompts]
    return owner_data, Answers(responses, canaries=canary_responses)


def _match_export(
    executor: Executor,
    owner: Owner,
    answers: Mapping[str, str],
    context: AuditContext,
    earlier_plan: OwnerTestPlan | None,
) -> tuple[OwnerAuditData, list[Prompt]]:
    """Register the last export of `owner` if `answers` covers it, and return its data and prompts."""
    if not owner.ledger:
        return make_untested_owner(owner), []
    with open_ledger(owner.ledger, owner.key) as ledger:
        exports = audit_log.list_unanswered_exports(ledger)
        if not exports:
            note = "No prompts were exported from this ledger. Start with --export-prompts."
            return make_untested_owner(owner, note), []
        plan = exports[-1].plan
        if earlier_plan and not plan.has_same_sample(earlier_plan):
            raise WatershedError(
                f"The pairs in the last export for {plan.owner} do not match the audit in --before. "
                "Run --export-prompts with --before, and collect responses to the new prompts."
            )
        snapshot = LedgerSnapshot(ledger)
        if snapshot.withdrawn_ids or audit_log.has_sent_twins(ledger, excluded_audit_id=exports[-1].id):
            if not plan.twin_test and not plan.canary_facts:
                event = "Documents were withdrawn" if snapshot.withdrawn_ids else "Marked text was sent out"
                note = f"{event} after these prompts. Export them again."
                return make_untested_owner(owner, note), []
            plan = plan.model_copy(update={"prompts": 0})
        plan = plan.model_copy(update={"penalize_missing": True, "windows": plan.windows or [plan.passages]})
        # A pair that was reinstated after the export has no prompt in it, so it stays withheld.
        snapshot.withdrawn_ids |= set(plan.withheld)
        plan = withhold_pairs(snapshot, plan)
        data = load_owner_data(snapshot, plan)
        prompts = make_prompts(executor, data, QueryConfig())
        expected_prompts = {_normalize_prompt(row.prompt) for row in prompts}
        expected_prompts |= {_normalize_prompt(fact.prompt) for fact in data.canary_facts}
        absent_count = len(expected_prompts - answers.keys())
        if absent_count:
            note = (
                f"{absent_count:,} of the last export's {len(expected_prompts):,} prompts have no row. "
                "Answer them all."
            )
            return make_untested_owner(owner, note), []
        # The owner could have had any of these exports answered, and reported the best.
        return register_audit(snapshot, plan, replace(context, share=len(exports))), prompts
