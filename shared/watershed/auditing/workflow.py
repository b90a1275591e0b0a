"""Runs one audit, from the probe to the published bundle."""

import json
import logging
import secrets
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from google.protobuf.json_format import MessageToDict, ParseDict

from watershed.auditing import bundle
from watershed.auditing.manual import read_answers
from watershed.auditing.options import AuditOptions
from watershed.auditing.owners import Owner, OwnerAuditData, load_owner_data, make_untested_owner
from watershed.auditing.planner import ProbeWorkload, QueryWorkload, configure_suspect
from watershed.auditing.queries import SuspectSession
from watershed.auditing.query_methods import get_prompt_form
from watershed.auditing.registration import AuditContext, register_audit
from watershed.auditing.steps import Answers, judge_answers
from watershed.auditing.suspect import Suspect, create_model_client
from watershed.auditing.test_selection import (
    SelectionCriteria,
    compute_query_budget,
    find_repeat_conflict,
    repeat_tests,
    select_or_repeat_tests,
    select_tests,
)
from watershed.auditing.works import list_works
from watershed.benchmark.planner.queries import ModelClient
from watershed.cluster.executor_factory import open_executor
from watershed.common.atomic_files import create_private_file, replace_file
from watershed.common.config import Config
from watershed.common.digests import digest_file, digest_json
from watershed.contracts.v1.tables_pb2 import Access
from watershed.errors import ModelChangedError, WatershedError
from watershed.execution.executor import Executor
from watershed.ledger import audit_log
from watershed.ledger.corrections import find_withdrawn_passages
from watershed.ledger.database import get_timestamp, open_ledger
from watershed.ledger.protocol import BUNDLE_FORMAT_VERSION, AuditProtocol, OwnerTestPlan, QueryConfig
from watershed.ledger.snapshot import LedgerSnapshot

# An older audit is not resumed, because its answers may no longer be the suspect's.
MAX_RESUME_AGE = timedelta(hours=24)
_WORK_DIRECTORY = ".unfinished"
_STATE_FILE = "state.json"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class AuditRequest:
    """The validated inputs of one audit."""

    key_paths: Sequence[Path]
    owners: Sequence[Owner]
    options: AuditOptions
    suspect: Suspect
    # A verified bundle, whose pairs the audit must test again.
    before: bundle.Bundle | None = None
    # In a watch: the round, its number of endpoints, and by owner the number of the audit to repeat.
    round_id: str = ""
    share: int = 1
    repeated_audits: Mapping[str, int] = field(default_factory=dict)
    # The result of `probe_suspect`, if the suspect has been probed already.
    access: Access | None = None
    # Whether a cluster sends the queries.
    cluster: bool = False

    @property
    def earlier_plans(self) -> dict[str, OwnerTestPlan]:
        """The plans of `before` that have a test, by key fingerprint."""
        return self.before.tested_plans if self.before else {}

    def make_context(self, audit_id: str) -> AuditContext:
        """Return the `AuditContext` of this request, with the id `audit_id`."""
        is_remote = not self.suspect.model
        return AuditContext(audit_id, self.suspect.label, is_remote, self.round_id or audit_id, self.share)


class _AuditState(Config):
    """The saved state that identifies an unfinished audit when it is resumed."""

    id: str
    started: str
    request_digest: str = ""
    access: dict[str, Any] = {}
    resume_count: int = 0
    # None until the futility check, which a resumed audit does not make again.
    stopped_owners: list[str] | None = None


def probe_suspect(
    executor: Executor, suspect: Suspect, options: AuditOptions, prompt_form: str = ""
) -> Access:
    """Return the access to `suspect`, which `executor` finds with public text alone.

    If `prompt_form` is not empty, no other form is tried. Unless `options.skip_control` is set, a suspect
    that fails the positive control raises `WatershedError`.
    """
    client = create_model_client(executor, suspect)
    workload = ProbeWorkload(client, secrets.token_hex(16), options.skip_control, prompt_form)
    (access,) = executor.download_rows(Access, executor.run(workload))
    return access


def run_audit(request: AuditRequest, output_directory: Path, quiet: bool) -> dict[str, Any]:
    """Run or resume the audit of `request`, write its files to `output_directory`, and return its results.

    `quiet` disables progress bars.
    """
    _check_output_directory(output_directory)
    work_directory = output_directory / _WORK_DIRECTORY
    owner_names = [owner.key.owner for owner in request.owners]
    with open_executor(
        work_directory, request.key_paths, quiet, cluster=request.cluster, owners=owner_names
    ) as executor:
        if request.suspect.responses:
            state = _AuditState(id=secrets.token_hex(16), started=get_timestamp())
            context = request.make_context(state.id)
            path = Path(request.suspect.responses)
            owners, answers = read_answers(path, executor, request.owners, context, request.earlier_plans)
        else:
            state, owners, answers = _collect_answers(request, executor, output_directory)
        before = request.before
        protocol = AuditProtocol(
            format_version=BUNDLE_FORMAT_VERSION,
            id=state.id,
            started=state.started,
            suspect=request.suspect.label,
            alpha=request.options.alpha,
            access=state.access,
            owners=[owner.plan for owner in owners],
            reference=(request.options.reference or "") if answers.reference else "",
            before=before.summarize_results() if before else {},
            before_bundle=before.digest if before else "",
            works={owner.plan.owner: list_works(owner) for owner in owners},
            request_fields=request.suspect.request_fields,
            stopped_owners=state.stopped_owners or [],
        )
        protocol_json = protocol.model_dump_json(indent=1)
        earlier_responses = before.answers.responses if before else ()
        outputs = judge_answers(executor, protocol_json, owners, answers, earlier_responses)
        members = {"protocol.json": protocol_json.encode(), **outputs}
        if before:
            members[bundle.EARLIER_BUNDLE] = before.data
        bundle_data = bundle.pack_bundle(members, answers, [owner.key for owner in owners])
        _write_outputs(output_directory, bundle_data, outputs)
        results: dict[str, Any] = json.loads(outputs["results.json"])
        # An incomplete audit is kept for a resume, except in a watch, which continues with its next round.
        if request.round_id or all(row["complete"] for row in results["owners"]):
            _clear_work_directory(work_directory)
    return results


def _check_output_directory(directory: Path) -> None:
    existing_names = [name for name in bundle.OUTPUT_NAMES if (directory / name).exists()]
    if existing_names and not (directory / bundle.FILE_NAME).exists():
        raise WatershedError(
            f"The output directory {directory} contains {existing_names[0]}, which an audit would replace. "
            "Specify a different --out."
        )


def _clear_work_directory(directory: Path) -> None:
    # The state file is deleted first, so that a crash here cannot leave a half-deleted audit to resume.
    (directory / _STATE_FILE).unlink(missing_ok=True)
    for path in directory.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        elif path.name != "lock":
            path.unlink()


def _collect_answers(
    request: AuditRequest, executor: Executor, output_directory: Path
) -> tuple[_AuditState, list[OwnerAuditData], Answers]:
    """Resume the unfinished audit in `output_directory` if that is valid, and otherwise start a new one."""
    options = request.options
    state_path = output_directory / _WORK_DIRECTORY / _STATE_FILE
    query_budget = compute_query_budget(request.owners, options)
    suspect = create_model_client(executor, request.suspect)
    reference = create_model_client(executor, Suspect(model=options.reference)) if options.reference else None
    reference_id = f"{options.reference} at {_get_revision(reference)}" if reference else ""
    if reference and executor.is_remote:
        # This has no task. A cluster that does not allow the reference rejects it before alpha is spent.
        executor.run(QueryWorkload(suspect, reference, QueryConfig(), [], [], [], top_logprobs=False))
    # Options that may change when an audit resumes are left out.
    request_digest = digest_json(
        request.suspect.model_dump(
            exclude={"concurrency", "timeout", "api_key_variable", "api_key_header", "requests_per_minute"}
        ),
        options.model_dump(mode="json", exclude={"alpha"}),
        [_get_revision(suspect), reference_id, request.round_id, request.before and request.before.digest],
        [(owner.key.fingerprint, bool(owner.ledger)) for owner in request.owners],
        # Saved answers stay where they were collected, and without them key queries would follow twins.
        *([executor.location] if executor.is_remote else []),
    )

    def run_queries(state: _AuditState) -> tuple[_AuditState, list[OwnerAuditData], Answers]:
        replace_file(state_path, state.model_dump_json().encode())
        access = ParseDict(state.access, Access())
        criteria = SelectionCriteria(
            options,
            access,
            request.suspect.label,
            query_budget,
            reference_id,
            request.suspect.request_fields,
            # A watch would use up a ledger's futility checks in its first round.
            may_stop_early=not request.round_id,
        )
        owners = [_register_or_resume_audit(request, owner, criteria, state.id) for owner in request.owners]
        client = configure_suspect(suspect, access, state.id, state.resume_count)
        session = SuspectSession(executor, client, reference)
        try:
            answers = session.query_interim(owners)
            stopped_owners = state.stopped_owners
            if stopped_owners is None:
                stopped_owners = session.find_futile_owners(owners, answers)
                state = state.model_copy(update={"stopped_owners": stopped_owners})
                replace_file(state_path, state.model_dump_json().encode())
            answers += session.query_remainder(
                [data for data in owners if data.plan.owner not in stopped_owners]
            )
        except ModelChangedError:
            state_path.unlink()
            raise
        if state.resume_count:
            answers = _restore_judged_answers(answers, state.id, output_directory)
        owners = [
            data.select_interim_pairs() if data.plan.owner in stopped_owners else data for data in owners
        ]
        return state, owners, answers

    saved_state = _load_resumable_state(state_path, request_digest, request.owners)
    if saved_state:
        try:
            return run_queries(saved_state.model_copy(update={"resume_count": saved_state.resume_count + 1}))
        except ModelChangedError as error:
            logger.warning("The unfinished audit cannot be resumed, so a new one starts. %s", error)
    state = _AuditState(id=secrets.token_hex(16), started=get_timestamp(), request_digest=request_digest)
    access_fields = MessageToDict(_find_access(request, executor), preserving_proto_field_name=True)
    return run_queries(state.model_copy(update={"access": access_fields}))


def _find_access(request: AuditRequest, executor: Executor) -> Access:
    """Return the access to the suspect of `request`, in the prompt form of any earlier audit.

    A weaker form would find less signal, which would pass for unlearning.
    """
    earlier_form = (
        get_prompt_form(ParseDict(request.before.protocol.access, Access())) if request.before else ""
    )
    access = request.access or probe_suspect(executor, request.suspect, request.options, earlier_form)
    prompt_form = get_prompt_form(access)
    if earlier_form and prompt_form != earlier_form:
        raise WatershedError(
            f"The prompt form of this audit ({prompt_form}) does not match the audit in --before "
            f"({earlier_form}). Pass --chat to both audits, or to neither."
        )
    return access


def _get_revision(client: ModelClient) -> str:
    return "+".join(filter(None, [client.params.model.revision, client.params.weights_id]))


def _load_resumable_state(path: Path, request_digest: str, owners: Sequence[Owner]) -> _AuditState | None:
    try:
        state = _AuditState.model_validate_json(path.read_bytes())
        age = datetime.now(UTC) - datetime.fromisoformat(state.started)
    except (FileNotFoundError, ValueError):
        return None
    if state.request_digest != request_digest:
        return None
    if not timedelta(0) <= age <= MAX_RESUME_AGE:
        logger.warning(
            "The unfinished audit from %s is too old to resume, so a new one starts.", state.started
        )
        return None
    return state if all(_can_resume(owner, state.id) for owner in owners) else None


def _can_resume(owner: Owner, audit_id: str) -> bool:
    """Return whether the ledger of `owner` allows the audit `audit_id` to be resumed.

    A key test is invalid once another audit has sent marked text, and no withdrawn text may be sent.
    """
    if not owner.ledger:
        return True
    with open_ledger(owner.ledger, owner.key, writing=False) as ledger:
        record = audit_log.find_audit(ledger, audit_id)
        if not record:
            # If a rollback removed the record, the saved answers would be judged under a second number.
            return not ledger.lost_history
        if record.plan.prompts and audit_log.has_sent_twins(ledger, excluded_audit_id=audit_id):
            return False
    # Only a writer restores the withdrawals that a rollback has removed.
    with open_ledger(owner.ledger, owner.key) as ledger:
        withdrawn_ids = find_withdrawn_passages(ledger)
        if not withdrawn_ids:
            return True
        data = load_owner_data(LedgerSnapshot(ledger), record.plan)
        return not data.originals and withdrawn_ids.isdisjoint(pair.id for pair in data.queried_pairs)


def _register_or_resume_audit(
    request: AuditRequest, owner: Owner, criteria: SelectionCriteria, audit_id: str
) -> OwnerAuditData:
    if not owner.ledger:
        return make_untested_owner(owner)
    with open_ledger(owner.ledger, owner.key) as ledger:
        snapshot = LedgerSnapshot(ledger)
        record = audit_log.find_audit(ledger, audit_id)
        if record:
            return load_owner_data(snapshot, record.plan)
        plan = _choose_plan(request, snapshot, criteria)
        return register_audit(snapshot, plan, request.make_context(audit_id))


def _choose_plan(
    request: AuditRequest, snapshot: LedgerSnapshot, criteria: SelectionCriteria
) -> OwnerTestPlan:
    audit_number = request.repeated_audits.get(snapshot.ledger.key.owner)
    records = []
    if audit_number:
        records = audit_log.query_audits(
            snapshot.ledger, "number = ? AND suspect = ?", audit_number, criteria.suspect
        )
    if not records:
        return select_or_repeat_tests(snapshot, criteria, request.earlier_plans)
    earlier_plan = records[-1].plan
    if find_repeat_conflict(earlier_plan, criteria):
        plan = select_tests(snapshot, criteria, max_passages=earlier_plan.passages)
        return plan.model_copy(update={"has_changed_method": True})
    return repeat_tests(snapshot, earlier_plan, criteria)


def _restore_judged_answers(answers: Answers, audit_id: str, output_directory: Path) -> Answers:
    """Return `answers`, with the stored answers of every owner that the audit `audit_id` has already tested.

    Those answers must not change when the audit is resumed.
    """
    previous_bundle = None
    with suppress(WatershedError):
        previous_bundle = bundle.read_bundle(output_directory)
    if not previous_bundle or previous_bundle.protocol.id != audit_id:
        return answers
    judged_owners = {row["owner"] for row in previous_bundle.results["owners"] if row["complete"]}
    tables = {}
    for name, rows in vars(answers).items():
        new_rows = [row for row in rows if row.owner not in judged_owners]
        stored_rows = [row for row in getattr(previous_bundle.answers, name) if row.owner in judged_owners]
        tables[name] = new_rows + stored_rows
    return Answers(**tables)


def _write_outputs(directory: Path, bundle_data: bytes, outputs: Mapping[str, bytes]) -> None:
    """Write the bundle and `outputs` to `directory`. An existing bundle is archived in earlier/."""
    path = directory / bundle.FILE_NAME
    if path.exists():
        create_private_file(directory / "earlier" / f"{digest_file(path)[:16]}.zip", path.read_bytes())
    replace_file(path, bundle_data, mode=0o600)
    for name, data in outputs.items():
        replace_file(directory / name, data)
