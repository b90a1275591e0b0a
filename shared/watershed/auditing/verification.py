"""Recomputes a bundle's results from the disclosed keys and ledgers, and lists unverified assumptions."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from pathlib import Path
from typing import Any

from google.protobuf.json_format import ParseDict, ParseError

from watershed.auditing.bundle import EARLIER_BUNDLE, Bundle, parse_bundle, read_bundle
from watershed.auditing.owners import Owner, OwnerAuditData, load_owner_data
from watershed.auditing.planner import ReportWorkload
from watershed.auditing.queries import list_canary_queries
from watershed.auditing.query_methods import find_method_breach
from watershed.auditing.steps import judge_answers, list_scored_pairs, make_prompts
from watershed.auditing.test_selection import MAX_UNNAMED_SUSPECTS, apply_seals
from watershed.auditing.works import list_works
from watershed.contracts.v1.tables_pb2 import Access
from watershed.errors import WatershedError
from watershed.execution.executor import Executor
from watershed.execution.local_executor import open_local_executor
from watershed.ledger import audit_log
from watershed.ledger.database import Ledger, open_ledger
from watershed.ledger.protocol import BUNDLE_FORMAT_VERSION, MAX_FUTILITY_CHECKS, OwnerTestPlan
from watershed.ledger.seals import Seal
from watershed.ledger.snapshot import LedgerSnapshot
from watershed.watermark.controls import CONTROLS

# The random draws behind a royalty's interval may differ between versions of numpy.
_INTERVAL_TOLERANCE = 0.02
_VERSION_2_FIELDS = (
    "uses_sites",
    "strata",
    "windows",
    "min_pairs",
    "penalize_missing",
    "withheld",
    "withdrawn_count",
    "reference",
    "repeats_audit",
    "query_method",
    "has_changed_method",
    "query_methods",
    "interim_share",
    "smallest_effect",
    "earlier_checks",
    "canary_facts",
    "asks_questions",
)


@dataclass
class CheckedBundle:
    """The result of `check_bundle`."""

    results: dict[str, Any] = field(default_factory=dict)
    # By owner: the number of audits in the ledger, and the seals that the audit is under.
    audit_counts: dict[str, int] = field(default_factory=dict)
    seals: dict[str, list[Seal]] = field(default_factory=dict)
    # One sentence for each assumption that the verdicts rely on and that could not be recomputed.
    unchecked: list[str] = field(default_factory=list)
    # The owners whose verdict is one that the current rules for missing answers would not give.
    disputed_owners: set[str] = field(default_factory=set)


def check_bundle(
    executor: Executor, bundle: Bundle, owners: Sequence[Owner], earlier: Bundle | None = None
) -> CheckedBundle:
    """Raise unless `bundle` matches the results recomputed from its answers and the ledgers of `owners`.

    `executor` recomputes the results. `earlier` is the bundle of the audit in `--before`, which format
    version 1 does not contain.
    """
    protocol = bundle.protocol
    if not earlier and EARLIER_BUNDLE in bundle.members:
        earlier = parse_bundle(f"{EARLIER_BUNDLE} in {bundle.name}", bundle.members[EARLIER_BUNDLE])
    checked = _check_audit(executor, bundle, owners, earlier)
    if earlier:
        if earlier.digest != protocol.before_bundle:
            raise WatershedError(
                f"{earlier.name} does not match `before_bundle` in {bundle.name}: "
                f"expected digest {protocol.before_bundle!r}, got {earlier.digest!r}."
            )
        earlier_checked = _check_audit(executor, earlier, owners, None, is_earlier=True)
        _check_comparison(bundle, earlier)
        checked.unchecked += [
            f"In the earlier audit: {line}"
            for line in earlier_checked.unchecked
            if line not in checked.unchecked
        ]
    elif protocol.before:
        checked.unchecked.append(
            f"The earlier audit, {protocol.before_bundle[:16]}, on which the unlearning verdicts rest. "
            "Give it with --before."
        )
    return checked


def _check_audit(
    executor: Executor,
    bundle: Bundle,
    owners: Sequence[Owner],
    earlier: Bundle | None,
    *,
    is_earlier: bool = False,
) -> CheckedBundle:
    """Check the signature, the protocol, the queries, the results and the report of `bundle`.

    With `is_earlier`, its unlearning verdicts are not checked, because nothing depends on them.
    """
    owners_by_key = {owner.key.fingerprint: owner for owner in owners}
    bundle.check_signature({fingerprint: owner.key for fingerprint, owner in owners_by_key.items()})
    _check_protocol(bundle)
    checked = CheckedBundle()
    owner_data = [
        _load_owner(bundle, plan, owners_by_key[plan.key], checked) for plan in bundle.protocol.owners
    ]
    for data in owner_data:
        if data.plan.tests:
            _check_queries(executor, bundle, data)
    if bundle.protocol.format_version >= 2:
        _check_controls(bundle)
        _check_canary_queries(bundle, owner_data)
    protocol_json = bundle.members["protocol.json"].decode()
    earlier_responses = earlier.answers.responses if earlier else ()
    try:
        outputs = judge_answers(executor, protocol_json, owner_data, bundle.answers, earlier_responses)
        checked.results = json.loads(outputs["results.json"])
        ignored_fields = {"unlearning": None} if is_earlier else {}
        results_match = _values_match(checked.results | ignored_fields, bundle.results | ignored_fields)
    except (KeyError, TypeError, ValueError, ArithmeticError):
        # No audit can write these answers or these earlier results.
        results_match = False
    if not results_match:
        raise WatershedError(
            f"The results in {bundle.name} do not match the results recomputed from its responses "
            "and the ledgers."
        )
    # Render from the stored results, which may differ from the recomputed ones in the last digits.
    results_file = executor.upload_bytes(bundle.members["results.json"], "public")
    expected_report = executor.download_bytes(executor.run(ReportWorkload(protocol_json, results_file)))
    if expected_report != bundle.members["report.html"]:
        raise WatershedError(
            f"report.html in {bundle.name} does not match the report regenerated from results.json."
        )
    checked.unchecked = list(_list_assumptions(bundle))
    if bundle.protocol.format_version == 1:
        _apply_current_rules(executor, bundle, owner_data, checked)
    else:
        checked.unchecked += _check_works(bundle, owner_data)
    return checked


def _check_protocol(bundle: Bundle) -> None:
    protocol = bundle.protocol
    plans = protocol.owners
    references = {plan.reference.rpartition(" at ")[0] for plan in plans if plan.reference}
    try:
        ParseDict(protocol.access, Access())
        is_valid = 0 < protocol.alpha < 1 and len({plan.owner for plan in plans}) == len(plans)
    except ParseError:
        is_valid = False
    is_valid &= bool(protocol.reference) == bool(bundle.answers.reference)
    is_valid &= bool(protocol.before) == bool(protocol.before_bundle)
    if protocol.format_version == 1:
        is_valid &= not any(plan.model_fields_set.intersection(_VERSION_2_FIELDS) for plan in plans)
        is_valid &= not protocol.stopped_owners
    else:
        is_valid &= references == ({protocol.reference} - {""})
        is_valid &= set(protocol.stopped_owners) <= {plan.owner for plan in plans if plan.interim_share}
        is_valid &= all(0 <= plan.interim_share < 1 and 0 <= plan.smallest_effect < 1 for plan in plans)
        is_valid &= all(0 <= plan.earlier_checks <= MAX_FUTILITY_CHECKS for plan in plans)
        # Only a file of responses has no probe.
        is_valid &= bool(protocol.access) or all(plan.penalize_missing for plan in plans if plan.tests)
    if not is_valid:
        raise WatershedError(
            f"protocol.json in {bundle.name} is invalid: `alpha`, `access`, `owners`, `reference`, `before` "
            "or `stopped_owners` has an invalid or inconsistent value."
        )


def _load_owner(bundle: Bundle, plan: OwnerTestPlan, owner: Owner, checked: CheckedBundle) -> OwnerAuditData:
    if not plan.tests:
        if plan.seals:
            raise _make_commitment_error(bundle, plan)
        return OwnerAuditData(owner.key, plan)
    if not owner.ledger:
        raise WatershedError(f"The ledger of owner {plan.owner!r} is missing. Pass it with --ledger.")
    with open_ledger(owner.ledger, owner.key, writing=False) as ledger:
        _check_audit_record(bundle, plan, ledger)
        checked.audit_counts[plan.owner] = ledger.compute_state().audit_count
        snapshot = LedgerSnapshot(ledger)
        if plan.seals:
            checked.seals[plan.owner] = snapshot.get_seals(plan.seals)
            if not _follows_seals(bundle, plan, snapshot):
                raise _make_commitment_error(bundle, plan)
        data = load_owner_data(snapshot, plan, with_release=bundle.protocol.format_version == 1)
    _check_withheld_pairs(bundle, data)
    return data.select_interim_pairs() if plan.owner in bundle.protocol.stopped_owners else data


def _check_withheld_pairs(bundle: Bundle, data: OwnerAuditData) -> None:
    """Raise unless the plan of `data` withholds only distinct pairs of its own sample.

    Each of those counts against the owner, so the ledger's record of withdrawals is not needed or trusted.
    """
    plan = data.plan
    sampled_count = sum(role.withheld for role in data.roles)
    min_withdrawn_count = 0 if plan.seals else sampled_count
    if (
        len(plan.withheld) != sampled_count
        or not min_withdrawn_count <= plan.withdrawn_count <= sampled_count
    ):
        raise WatershedError(
            f"`withheld` or `withdrawn_count` in {bundle.name} does not match the pairs sampled from the "
            f"ledger of {plan.owner}."
        )


def _make_commitment_error(bundle: Bundle, plan: OwnerTestPlan) -> WatershedError:
    return WatershedError(f"The protocol in {bundle.name} does not match the seals of owner {plan.owner!r}.")


def _check_audit_record(bundle: Bundle, plan: OwnerTestPlan, ledger: Ledger) -> None:
    protocol = bundle.protocol
    record = audit_log.find_audit(ledger, protocol.id)
    if (
        not record
        or plan.number < 1
        or record.plan != plan
        or record.suspect != protocol.suspect
        or record.number != plan.number
    ):
        raise WatershedError(
            f"The ledger {ledger.path} has no record of this audit (id {protocol.id!r}). "
            "Pass a copy of the ledger that was made after the audit."
        )
    round_records = audit_log.query_audits(ledger, "number = ?", plan.number)
    suspects = {round_record.suspect for round_record in round_records}
    has_other_round = any(round_record.round_id != record.round_id for round_record in round_records)
    if len(suspects) > plan.share or has_other_round:
        raise WatershedError(
            f"The ledger {ledger.path} allocates the alpha of audit {plan.number} more than once: "
            f"expected one round with at most {plan.share} suspects."
        )
    check_count = audit_log.count_futility_checks(ledger, plan.number)
    if protocol.format_version >= 2 and plan.earlier_checks < check_count:
        raise WatershedError(
            f"{bundle.name} corrects for {plan.earlier_checks} earlier futility checks, but the ledger "
            f"{ledger.path} has {check_count}."
        )
    if plan.reference and audit_log.find_first_reference(ledger, protocol.suspect) != plan.reference:
        raise WatershedError(
            f"The reference {plan.reference!r} in {bundle.name} does not match the reference of the "
            f"first audit of {protocol.suspect!r}."
        )


def _follows_seals(bundle: Bundle, plan: OwnerTestPlan, snapshot: LedgerSnapshot) -> bool:
    protocol = bundle.protocol
    statements = [seal.statement for seal in snapshot.get_seals(plan.seals)]
    if plan.prompts or bundle.answers.reference:
        return False
    if any(statement.asking != protocol.asking for statement in statements):
        return False
    if protocol.format_version >= 2:
        access = ParseDict(protocol.access, Access())
        if find_method_breach(access, protocol.request_fields) or plan.interim_share:
            return False
        if bool(plan.twin_test) != any(statement.subject == "passages" for statement in statements):
            return False
        if plan.canary_facts and plan.asks_questions != access.chat:
            return False
        return plan == apply_seals(snapshot, plan, len(plan.seals), protocol.suspect)
    return plan.passages == len(snapshot.list_passages(plan.seals)) and all(
        protocol.suspect in statement.suspects
        and plan.sealed_suspects >= len(statement.suspects)
        and plan.twin_queries == statement.queries
        for statement in statements
    )


def _check_queries(executor: Executor, bundle: Bundle, data: OwnerAuditData) -> None:
    """Raise if `bundle` omits, adds or changes any of the queries derived from `data`."""
    owner = data.plan.owner
    sent_prompts = [
        (row.id, row.prompt, row.marked, row.held_out)
        for row in bundle.answers.responses
        if row.owner == owner
    ]
    expected_prompts = [
        (row.id, row.prompt, row.marked, False)
        for row in make_prompts(executor, data, bundle.protocol.asking)
    ]
    scored_ids = [row.id for row in bundle.answers.logprobs if row.owner == owner]
    expected_ids = [pair.id for pair in list_scored_pairs(data)]
    if sorted(sent_prompts) != sorted(expected_prompts) or sorted(scored_ids) != sorted(expected_ids):
        raise WatershedError(
            f"The queries in {bundle.name} do not match the queries derived from the ledger of {owner}."
        )


def _check_canary_queries(bundle: Bundle, owner_data: Sequence[OwnerAuditData]) -> None:
    """Raise if `bundle` omits, adds or changes any canary query of `owner_data`, or any of their controls."""
    # A resumed audit may reorder the owners' rows. The sort is stable, so the controls keep their order.
    sent_rows = sorted(bundle.answers.canaries, key=attrgetter("owner"))
    expected_rows = sorted(list_canary_queries(owner_data), key=attrgetter("owner"))
    get_query = attrgetter("owner", "id", "prompt")
    if list(map(get_query, sent_rows)) != list(map(get_query, expected_rows)):
        raise WatershedError(
            f"The canary queries in {bundle.name} do not match those derived from the ledgers."
        )


def _check_controls(bundle: Bundle) -> None:
    """Raise unless each table of answers to twins in `bundle` has the whole list of controls, in order."""
    control_ids = [control.id for control in CONTROLS]
    twin_responses = [row for row in bundle.answers.responses if row.marked]
    for rows in (twin_responses, bundle.answers.logprobs):
        asked_ids = [row.id for row in rows if not row.owner]
        # The controls are asked again after a futility check.
        if rows and asked_ids not in (control_ids, 2 * control_ids):
            raise WatershedError(f"{bundle.name} omits, adds or reorders positive controls.")


def _check_works(bundle: Bundle, owner_data: Sequence[OwnerAuditData]) -> list[str]:
    """Raise if the works in `bundle` differ from those of `owner_data`. Return what could not be checked."""
    unchecked = []
    for data in owner_data:
        owner = data.plan.owner
        works = bundle.protocol.works.get(owner, [])
        if works:
            unchecked.append(f"That {owner} published the listed works at the times that its ledger records.")
        if works == list_works(data):
            continue
        # A withdrawal moves a shared pair to another document. A document from a ledger of format version 1
        # gets a label when it is marked again.
        if all(work.label for work in works) and not data.has_withdrawal_history:
            raise WatershedError(f"The works in {bundle.name} do not match the ledger of {owner}.")
        unchecked.append(f"The list of the works of {owner}, whose labels in the ledger have since changed.")
    return unchecked


def _check_comparison(bundle: Bundle, earlier: Bundle) -> None:
    protocol = bundle.protocol
    is_valid = protocol.before == earlier.summarize_results()
    if protocol.format_version >= 2:
        is_valid &= protocol.suspect == earlier.protocol.suspect
        earlier_plans = earlier.tested_plans
        for plan in protocol.owners:
            if plan.tests and plan.key in earlier_plans:
                is_valid &= plan.has_same_sample(earlier_plans[plan.key])
    if not is_valid:
        raise WatershedError(
            f"`before`, `suspect` or the sampled pairs in {bundle.name} do not match {earlier.name}."
        )


def _list_assumptions(bundle: Bundle) -> Iterator[str]:
    protocol = bundle.protocol
    yield (
        f"That the suspect gave these answers, at {protocol.started}. Send it the bundle's queries to check."
    )
    if protocol.format_version == 1:
        yield (
            "That no answer was carried over from an earlier audit, "
            "which a bundle of format version 1 allows."
        )
    request_settings = protocol.access.get("request_settings_json", "{}")
    if request_settings != "{}":
        yield f"That the suspect's server required the request settings {request_settings}."
    if protocol.reference:
        yield (
            f"That the reference {protocol.reference} predates the release, and gave these log-probabilities."
        )
    for plan in protocol.owners:
        if plan.tests and not plan.seals:
            yield (
                f"That {plan.owner} made one key, marked once, and reports every audit. "
                "Only a seal shows that."
            )
        if plan.canary_facts:
            yield f"That {plan.owner} published its canaries, and did not give them to the suspect itself."
        if plan.withdrawn_count and not plan.seals:
            yield (
                f"That {plan.owner} would have withdrawn documents whatever the suspect's answers. The "
                f"{plan.withdrawn_count:,} withdrawn pairs count against the owner, so choosing which ones "
                "gains nothing. Choosing whether to withdraw any could at most double the false alarm rate."
            )
        if protocol.format_version == 1 and len(plan.seals) > 1:
            yield (
                f"That {plan.owner} chose no later batch to displace pairs of an earlier seal "
                "from the sample."
            )
        if plan.sealed_suspects >= MAX_UNNAMED_SUSPECTS:
            yield (
                f"That {plan.owner} chose this suspect, which the seal does not name, among at most "
                f"{MAX_UNNAMED_SUSPECTS:,}."
            )


def _apply_current_rules(
    executor: Executor, bundle: Bundle, owner_data: Sequence[OwnerAuditData], checked: CheckedBundle
) -> None:
    """Recompute the verdicts of a version 1 `bundle` with the current rules, and record them in `checked`.

    That version ignored missing answers, although the owner could have omitted them selectively.
    """
    protocol = bundle.protocol
    plans = [
        plan.model_copy(update={"penalize_missing": bool(plan.seals or not protocol.access)})
        for plan in protocol.owners
    ]
    missing_counts = [
        sum(row["queries"].values()) - row["queries"]["answered"] for row in checked.results["owners"]
    ]
    if not any(plan.penalize_missing and count for plan, count in zip(plans, missing_counts, strict=True)):
        return
    current_protocol = protocol.model_copy(
        update={"format_version": BUNDLE_FORMAT_VERSION, "owners": plans, "before": {}}
    )
    current_data = [replace(data, plan=plan) for data, plan in zip(owner_data, plans, strict=True)]
    outputs = judge_answers(executor, current_protocol.model_dump_json(), current_data, bundle.answers)
    current_rows = json.loads(outputs["results.json"])["owners"]
    for stored_row, row in zip(checked.results["owners"], current_rows, strict=True):
        if row["counted_against"]:
            # Version 1 has no controls, so only a detection can be compared.
            verdict = "detected" if row["verdict"] == "detected" else "no detection"
            checked.unchecked.append(
                f"That {row['owner']} did not choose which {row['counted_against']:,} answers are missing. "
                "Counted against the owner, as they now are, "
                f"they give {verdict} at p = {row['p_value']:.2g}."
            )
            if stored_row["verdict"] == "detected" and verdict != "detected":
                checked.disputed_owners.add(row["owner"])


def _values_match(recomputed: Any, stored: Any, field_name: str = "") -> bool:
    """Return whether two JSON values of the field `field_name` are equal, up to a tolerance for floats.

    The last digits of a float may differ between machines.
    """
    if isinstance(recomputed, Mapping) and isinstance(stored, Mapping):
        if recomputed.keys() != stored.keys():
            return False
        return all(_values_match(recomputed[key], stored[key], key) for key in recomputed)
    if isinstance(recomputed, list) and isinstance(stored, list):
        return len(recomputed) == len(stored) and all(map(_values_match, recomputed, stored))
    if isinstance(recomputed, float) and isinstance(stored, float):
        absolute_tolerance = _INTERVAL_TOLERANCE if field_name in ("low", "high") else 0
        return math.isclose(recomputed, stored, rel_tol=1e-6, abs_tol=absolute_tolerance)
    return bool(recomputed == stored)


def read_earlier_audit(path: Path, key_paths: Sequence[Path], owners: Sequence[Owner]) -> Bundle:
    """Read the bundle at `path` for a comparison, and verify it with `owners` and their `key_paths`."""
    earlier = read_bundle(path)
    with open_local_executor(None, key_paths, quiet=True) as executor:
        check_bundle(executor, earlier, owners)
    return earlier
