"""Selects each owner's tests and sample. The selection must be independent of keys, coins and scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from watershed.auditing.canary_sample import count_released_facts, count_sealed_facts, find_covering_seals
from watershed.auditing.options import AuditOptions
from watershed.auditing.owners import Owner, get_min_queries_per_pair, sample_strata
from watershed.auditing.query_methods import describe_method, find_method_breach
from watershed.auditing.windows import plan_sealed_strata, plan_strata
from watershed.common.defaults import DEFAULT_QUERIES
from watershed.contracts.v1.tables_pb2 import Access
from watershed.errors import WatershedError
from watershed.ledger import audit_log
from watershed.ledger.canaries import has_canary_passage
from watershed.ledger.protocol import DEFAULT_PROMPTS, OwnerTestPlan, QueryConfig, TwinTest
from watershed.ledger.snapshot import LedgerSnapshot
from watershed.statistics.futility import choose_interim_share
from watershed.watermark.cloze import MAX_GAPS_PER_TWIN

# A sealed audit of a model that the seal does not name holds if the owner could choose among this many.
MAX_UNNAMED_SUSPECTS = 1_000_000
# One site gives little evidence, so a test of fewer would miss even a model that was fine-tuned on them.
MIN_SITE_PAIRS: dict[TwinTest, int] = {"twin_logprob": 150, "twin_top": 450, "twin_text": 2000}
# An upper bound on the combinations of twin test, prompt form and reasoning mode that a probe can select.
_QUERY_METHOD_COUNT = 16


@dataclass(frozen=True)
class SelectionCriteria:
    """The inputs of an owner's test plan, apart from the ledger."""

    options: AuditOptions
    access: Access
    # The suspect's label, or "" for an export of prompts.
    suspect: str
    # The number of queries for each owner, or None for the default.
    query_budget: int | None
    # The reference model, in the format of `OwnerTestPlan.reference`.
    reference: str = ""
    # The names of the body fields and headers that the user adds to each request.
    request_fields: Sequence[str] = ()
    # Whether the plan may have a futility check.
    may_stop_early: bool = False

    @property
    def asks_questions(self) -> bool:
        """Whether canaries are queried by questions, as in a chat or by hand."""
        return self.access.chat or not self.suspect


def list_possible_tests(access: Access) -> list[TwinTest]:
    """Return the twin tests that `access` supports, in descending order of power."""
    allowed: dict[TwinTest, bool] = {
        "twin_logprob": access.logprobs,
        "twin_top": access.top_logprobs,
        "twin_text": True,
    }
    return [name for name, is_allowed in allowed.items() if is_allowed]


def compute_query_budget(owners: Sequence[Owner], options: AuditOptions) -> int | None:
    """Return the share of `options.max_queries` for each of `owners`, or None for the default budget."""
    owner_count = sum(1 for owner in owners if owner.ledger)
    if not owner_count:
        raise WatershedError(
            "Missing ledger: queries are derived from the ledger that `mark` wrote. Pass it with --ledger."
        )
    if not options.max_queries:
        return None
    min_queries = 2 * owner_count
    if options.max_queries < min_queries:
        raise WatershedError(f"--max-queries must be at least {min_queries}, got {options.max_queries}.")
    return options.max_queries // owner_count


def select_tests(
    snapshot: LedgerSnapshot, criteria: SelectionCriteria, max_passages: int | None = None
) -> OwnerTestPlan:
    """Return the plan for the ledger of `snapshot` under `criteria`.

    If `max_passages` is set, the plan covers at most that many of the oldest released passages.
    """
    ledger = snapshot.ledger
    twin_test = _choose_twin_test(criteria)
    passage_count, fact_count = _count_tested_items(snapshot, criteria.options)
    passage_count = min(passage_count, max_passages or passage_count)
    if not passage_count:
        twin_test = None
    plan = OwnerTestPlan(
        owner=ledger.key.owner,
        key=ledger.key.fingerprint,
        ledger=ledger.id,
        passages=passage_count,
        uses_sites=ledger.key.uses_sites,
        query_method=describe_method(criteria.access, criteria.request_fields),
        twin_test=twin_test,
        min_pairs=MIN_SITE_PAIRS[twin_test] if twin_test and ledger.key.uses_sites else 0,
        reference=_check_reference(snapshot, criteria) if twin_test == "twin_logprob" else "",
    )
    notes = []
    if criteria.options.published_before and passage_count and snapshot.releases[0].timestamp is None:
        notes.append("Passages that were released with no recorded date are included.")
    seal_count = _count_seals_covered(snapshot, passage_count, fact_count)
    if seal_count:
        breach = _find_coverage_breach(snapshot, plan, seal_count) or _find_seal_breach(snapshot, criteria)
        if not breach:
            plan = apply_seals(snapshot, plan, seal_count, criteria.suspect)
            if fact_count and not plan.canary_facts:
                notes.append("The canaries were not sealed, so they are left out. Use --tests canary.")
            asks_questions = bool(plan.canary_facts) and criteria.asks_questions
            plan = plan.model_copy(update={"note": " ".join(notes), "asks_questions": asks_questions})
            return withhold_pairs(snapshot, plan)
        notes.append(f"Not sealed: {breach}.")
    queries = criteria.query_budget or DEFAULT_QUERIES
    if criteria.query_budget:
        fact_count = min(fact_count, queries // 2 if passage_count else queries)
        queries -= fact_count
    plan = plan.model_copy(
        update={
            "canary_facts": fact_count,
            "asks_questions": bool(fact_count) and criteria.asks_questions,
            "note": " ".join(notes),
        }
    )
    return _add_passage_tests(snapshot, plan, criteria, queries) if passage_count else plan


def _add_passage_tests(
    snapshot: LedgerSnapshot, plan: OwnerTestPlan, criteria: SelectionCriteria, queries: int
) -> OwnerTestPlan:
    """Return `plan` with `queries` divided between its twin test and any key test of `criteria`."""
    ledger = snapshot.ledger
    twin_test = plan.twin_test
    prompts = 0
    if "key" in criteria.options.tests and _check_key_test_holds(snapshot, twin_test):
        # A response to an original costs as much as several twin queries, and gives far less evidence.
        prompts = max(min(DEFAULT_PROMPTS, queries // 20), 1) if twin_test else queries
    queries_per_pair = get_min_queries_per_pair(ledger.key, twin_test)
    if twin_test != "twin_logprob" and not ledger.key.uses_sites:
        queries_per_pair *= MAX_GAPS_PER_TWIN
    strata = plan_strata(snapshot.releases[: plan.passages], queries - prompts, queries_per_pair)
    plan = plan.model_copy(
        update={
            "prompts": prompts,
            "twin_queries": queries - prompts,
            "strata": strata,
            "windows": [stratum.end for stratum in strata],
        }
    )
    return _add_futility_check(snapshot, withhold_pairs(snapshot, plan), criteria)


def _add_futility_check(
    snapshot: LedgerSnapshot, plan: OwnerTestPlan, criteria: SelectionCriteria
) -> OwnerTestPlan:
    """Return `plan` with a futility check, if `criteria` allow one and it would save enough queries."""
    # Withheld pairs lower z, which would pass for futility.
    if not criteria.may_stop_early or not plan.twin_test or plan.withheld:
        return plan
    pair_count = sum(map(len, sample_strata(snapshot, plan)))
    smallest_effect = criteria.options.smallest_effect
    # The margin keeps a few failed queries from leaving the interim sample under `min_pairs`.
    interim_share = choose_interim_share(pair_count, smallest_effect, plan.min_pairs * 5 // 4)
    if not interim_share:
        return plan
    return plan.model_copy(update={"interim_share": interim_share, "smallest_effect": smallest_effect})


def _choose_twin_test(criteria: SelectionCriteria) -> TwinTest | None:
    possible_tests = list_possible_tests(criteria.access)
    requested_tests = criteria.options.tests
    for name in requested_tests:
        if name not in ("key", "canary", *possible_tests):
            raise WatershedError(
                f"The suspect does not support the test {name} in --tests. "
                f"Supported tests: key, canary, {', '.join(possible_tests)}."
            )
    if not requested_tests:
        return possible_tests[0]
    return next((name for name in possible_tests if name in requested_tests), None)


def _count_tested_items(snapshot: LedgerSnapshot, options: AuditOptions) -> tuple[int, int]:
    """Return the numbers of released passages and canary facts in `snapshot` that `options` select."""
    owner = snapshot.ledger.key.owner
    published_before = options.published_before
    tests = set(options.tests)
    fact_count = count_released_facts(snapshot, published_before) if not tests or "canary" in tests else 0
    passage_count = _count_released(snapshot, published_before) if tests != {"canary"} else 0
    if "canary" in tests and not fact_count:
        cutoff = f" before {published_before}" if published_before else ""
        raise WatershedError(
            f"--tests canary requires canaries, but the ledger of {owner} has released none{cutoff}. "
            "Run `watershed canary` first, or omit --tests."
        )
    if passage_count or (fact_count and tests <= {"canary"}):
        return passage_count, fact_count
    timestamps = [release.timestamp for release in snapshot.releases[:1]]
    if not tests:
        timestamps += [record.released for record in snapshot.canaries[:1]]
    first_timestamp = min(filter(None, timestamps), default=None)
    if not first_timestamp:
        raise WatershedError(f"The ledger of {owner} has no release yet. Finish `watershed mark` first.")
    raise WatershedError(
        f"The ledger of {owner} has no release before {published_before}. The first release was at "
        f"{first_timestamp}. Specify a later --published-before."
    )


def _count_released(snapshot: LedgerSnapshot, published_before: date | None) -> int:
    if not published_before:
        return len(snapshot.releases)
    # A timestamp on the day itself sorts after the bare date.
    cutoff = published_before.isoformat()
    return max(
        (number for number, release in enumerate(snapshot.releases, 1) if (release.timestamp or "") < cutoff),
        default=0,
    )


def _check_key_test_holds(snapshot: LedgerSnapshot, twin_test: TwinTest | None) -> bool:
    """Return whether the key test is valid for `snapshot`. Raise if it is invalid and `twin_test` is None."""
    if snapshot.ledger.key.uses_sites:
        if twin_test:
            return False
        raise WatershedError(
            f"--tests key requires a rewriting scheme, but the key of {snapshot.ledger.key.owner!r} uses "
            "substitution. Omit --tests."
        )
    if snapshot.withdrawn_ids:
        if twin_test:
            return False
        raise WatershedError(
            f"--tests key is invalid for owner {snapshot.ledger.key.owner!r}, who has withdrawn documents "
            "and could thereby choose its prompts. Only the twin tests remain valid, so omit --tests."
        )
    if snapshot.canaries and has_canary_passage(snapshot.ledger):
        if twin_test:
            return False
        raise WatershedError(
            f"--tests key is invalid for owner {snapshot.ledger.key.owner!r}, whose passages include canary "
            "documents. Its prompts could reveal their values, so omit --tests."
        )
    if not audit_log.has_sent_twins(snapshot.ledger):
        return True
    if twin_test:
        return False
    raise WatershedError(
        f"--tests key is invalid for owner {snapshot.ledger.key.owner!r}: an earlier audit or run may have "
        "sent marked text to a suspect, from which a model can learn the watermark. "
        "Only the twin tests remain valid, so omit --tests."
    )


def _check_reference(snapshot: LedgerSnapshot, criteria: SelectionCriteria) -> str:
    """Return `criteria.reference`, or raise if an earlier audit of the suspect used a different reference.

    An owner who has the suspect's log-probabilities could search for a reference that yields a detection.
    """
    first_reference = audit_log.find_first_reference(snapshot.ledger, criteria.suspect)
    if criteria.reference and first_reference not in (None, criteria.reference):
        raise WatershedError(
            f"--reference {criteria.reference!r} does not match the first audit of {criteria.suspect}, "
            f"which fixed its reference as {first_reference or 'the rewriting model'}. "
            "A reference selected after scoring is invalid. Pass the first reference, or omit --reference."
        )
    return criteria.reference


def _count_seals_covered(snapshot: LedgerSnapshot, passage_count: int, fact_count: int) -> int:
    """Return the number of the last seal of the first `passage_count` releases and `fact_count` facts."""
    canary_commitments = find_covering_seals(snapshot, fact_count)
    released_ids = {release.passage.id for release in snapshot.releases[:passage_count]}
    seal_numbers = (
        number
        for number, seal in enumerate(snapshot.all_seals, 1)
        if seal.commitment in canary_commitments
        or any(passage.id in released_ids for passage in snapshot.sealed_passages[seal.commitment])
    )
    return max(seal_numbers, default=0)


def _find_coverage_breach(snapshot: LedgerSnapshot, plan: OwnerTestPlan, seal_count: int) -> str:
    """Return why the first `seal_count` seals of `snapshot` do not fix the tests of `plan`, or ""."""
    seals = snapshot.all_seals[:seal_count]
    has_sealed_passages = any(seal.statement.subject == "passages" for seal in seals)
    if not all(seal.value for seal in seals):
        return "an earlier seal still awaits its beacon"
    if has_sealed_passages and not plan.passages:
        return "the passages of an earlier seal are not tested"
    if plan.passages and not has_sealed_passages:
        return "only the canaries were sealed, so use --tests canary"
    return ""


def _find_seal_breach(snapshot: LedgerSnapshot, criteria: SelectionCriteria) -> str:
    """Return why an audit under `criteria` cannot be sealed, or "" if it can."""
    options = criteria.options
    if not criteria.suspect:
        return "the prompts were exported, to be asked by hand"
    if set(options.tests) - {"canary"} or options.reference or criteria.query_budget is not None:
        return "the commitment fixes the tests, the reference and the number of queries"
    if any(seal.statement.asking != QueryConfig() for seal in snapshot.all_seals):
        return "the commitment fixes other query settings"
    return find_method_breach(criteria.access, criteria.request_fields)


def apply_seals(
    snapshot: LedgerSnapshot, plan: OwnerTestPlan, seal_count: int, suspect: str
) -> OwnerTestPlan:
    """Return `plan` with every field that the first `seal_count` seals fix for an audit of `suspect`."""
    seals = snapshot.all_seals[:seal_count]
    strata, windows = plan_sealed_strata(
        snapshot, sum(seal.statement.subject == "passages" for seal in seals)
    )
    # Only the first seal's list predates every coin. One more share is divided among all other models.
    named_suspects = seals[0].statement.suspects
    sealed_suspects = len(named_suspects) + 1
    if suspect not in named_suspects:
        sealed_suspects *= MAX_UNNAMED_SUSPECTS
    return plan.model_copy(
        update={
            "passages": strata[-1].end if strata else 0,
            "canary_facts": count_sealed_facts(snapshot, seals),
            "prompts": 0,
            "twin_queries": sum(stratum.queries for stratum in strata),
            "seals": [seal.commitment for seal in seals],
            "sealed_suspects": sealed_suspects,
            "query_methods": _QUERY_METHOD_COUNT,
            "strata": strata,
            "windows": windows,
            "penalize_missing": True,
            "reference": "",
        }
    )


def withhold_pairs(snapshot: LedgerSnapshot, plan: OwnerTestPlan) -> OwnerTestPlan:
    """Return `plan` with `withheld` set to its sampled pairs that are unreleased or withdrawn in `snapshot`.

    They stay in the sample, because the owner could have chosen them by their coins.
    """
    strata = sample_strata(snapshot, plan) if plan.twin_test else []
    withheld_ids = [
        passage.id
        for stratum in strata
        for passage in stratum
        if passage.id in snapshot.unreleased_ids or passage.id in snapshot.withdrawn_ids
    ]
    withdrawn_count = len(snapshot.withdrawn_ids.intersection(withheld_ids))
    return plan.model_copy(update={"withheld": withheld_ids, "withdrawn_count": withdrawn_count})


def find_repeat_conflict(earlier: OwnerTestPlan, criteria: SelectionCriteria) -> str:
    """Return why an audit under `criteria` cannot repeat the `earlier` plan, or "" if it can."""
    options = criteria.options
    if earlier.twin_test and earlier.twin_test not in list_possible_tests(criteria.access):
        return f"the suspect no longer allows {earlier.twin_test}"
    if earlier.seals and not criteria.suspect:
        return "it was sealed, and a sealed audit does not support --export-prompts"
    method_breach = find_method_breach(criteria.access, criteria.request_fields)
    if earlier.seals and method_breach:
        return f"it was sealed, and {method_breach}"
    if earlier.canary_facts and earlier.asks_questions != criteria.asks_questions:
        return f"it queried the canaries {'in' if earlier.asks_questions else 'without'} a chat"
    if not set(options.tests) - {"key"} <= set(earlier.tests):
        return f"--tests must be {' '.join(earlier.tests)}, or be omitted"
    required_queries = earlier.prompts + earlier.twin_queries + earlier.canary_facts
    if criteria.query_budget is not None and criteria.query_budget < required_queries:
        return f"it requires {required_queries:,} queries, so increase or omit --max-queries"
    if earlier.twin_test == "twin_logprob" and earlier.reference not in (None, criteria.reference):
        return f"its reference was {earlier.reference or 'the rewriting model'}, so --reference must match"
    return ""


def repeat_tests(
    snapshot: LedgerSnapshot, earlier: OwnerTestPlan, criteria: SelectionCriteria
) -> OwnerTestPlan:
    """Return a plan for `snapshot` with the test and the pairs of `earlier`, if `criteria` allow it."""
    conflict = find_repeat_conflict(earlier, criteria)
    if conflict:
        raise WatershedError(f"Cannot repeat the earlier audit of {earlier.owner}: {conflict}.")
    is_key_test_requested = "key" in criteria.options.tests or not earlier.twin_test
    has_key_test = (
        earlier.prompts and is_key_test_requested and _check_key_test_holds(snapshot, earlier.twin_test)
    )
    query_method = describe_method(criteria.access, criteria.request_fields)
    # Format version 1 does not store the method. It added nothing to the prompt form.
    is_same_method = query_method == (earlier.query_method or query_method[:1])
    plan = OwnerTestPlan(
        **earlier.model_dump(include={"owner", "key", "ledger", "passages", "twin_queries", "twin_test"}),
        prompts=earlier.prompts if has_key_test else 0,
        uses_sites=snapshot.ledger.key.uses_sites,
        query_method=query_method,
        has_changed_method=earlier.has_changed_method or not is_same_method,
        strata=earlier.effective_strata,
        windows=earlier.windows or [earlier.passages],
        reference=_check_reference(snapshot, criteria) if earlier.twin_test == "twin_logprob" else "",
        min_pairs=earlier.min_pairs,
        canary_facts=earlier.canary_facts,
        asks_questions=earlier.asks_questions,
        repeats_audit=earlier.repeats_audit or earlier.number,
    )
    # Format version 1 sampled several seals as one stratum, which a sealed audit may not do.
    is_sampled_by_seal = earlier.canary_facts or len(earlier.seals) == len(plan.strata)
    if earlier.seals and is_sampled_by_seal and not plan.reference:
        plan = apply_seals(snapshot, plan, len(earlier.seals), criteria.suspect)
    return withhold_pairs(snapshot, plan)


def select_or_repeat_tests(
    snapshot: LedgerSnapshot, criteria: SelectionCriteria, earlier_plans: Mapping[str, OwnerTestPlan]
) -> OwnerTestPlan:
    """Repeat the plan in `earlier_plans` for the key of `snapshot`, or else select tests by `criteria`."""
    earlier = earlier_plans.get(snapshot.ledger.key.fingerprint)
    return repeat_tests(snapshot, earlier, criteria) if earlier else select_tests(snapshot, criteria)
