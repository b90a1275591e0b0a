"""`watershed audit --dry-run`: builds an audit's queries without sending them, and computes their cost."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import Field, model_validator

from watershed.auditing.options import AuditOptions
from watershed.auditing.owners import OwnerAuditData, load_owner_data, read_owners
from watershed.auditing.power import estimate_sample_sizes, get_marking_method
from watershed.auditing.steps import list_scored_pairs, make_prompts
from watershed.auditing.suspect import Suspect
from watershed.auditing.test_selection import SelectionCriteria, compute_query_budget, select_or_repeat_tests
from watershed.auditing.verification import read_earlier_audit
from watershed.canaries.answers import QUESTION_CONTROLS
from watershed.common.atomic_files import PathLike, to_path_list
from watershed.common.config import Config
from watershed.common.queries import build_chat_messages, get_max_answer_tokens
from watershed.common.validation import validate_options
from watershed.contracts.v1.tables_pb2 import Access, Pair, Prompt
from watershed.execution.local_executor import open_local_executor
from watershed.ledger import audit_log
from watershed.ledger.database import open_ledger
from watershed.ledger.protocol import MAX_PROBE_QUERIES, QueryConfig
from watershed.ledger.snapshot import LedgerSnapshot
from watershed.watermark.controls import CONTROLS
from watershed.watermark.key import Key

_Paths = PathLike | Sequence[PathLike]

_CHAT_PROMPT_FORMS = ("prefill", "instruction")
_TOKENS_PER_PRICE_UNIT = 1_000_000


@dataclass(frozen=True)
class Cost:
    """The cost of one owner's queries at one access level, in one prompt form.

    Tokens are counted with the key's tokenizer.
    """

    owner: str
    access: str
    tests: list[str]
    audit_number: int
    queries: int
    prompt_tokens: int
    # An upper bound, without reasoning tokens.
    completion_tokens: int
    # The number of passages of which a prefix of the original is sent.
    originals: int
    # The number of pairs whose twins are sent: in full if `whole_twins`, and otherwise as prefixes.
    pairs: int
    whole_twins: bool
    prompt_form: str
    # The key's marking method.
    method: str
    # The number of pairs that precede the futility check, or 0 if there is no check.
    interim_pairs: int
    # The number of canary facts, each of which takes one query.
    canary_facts: int


@dataclass(frozen=True)
class TotalCost:
    """The maximum cost of all owners' queries, the probe and the controls, without retries and reasoning."""

    access: str
    prompt_form: str
    queries: int
    prompt_tokens: int
    completion_tokens: int
    # In the currency of the prices, or None without prices.
    price: float | None


@dataclass(frozen=True)
class AuditPlan:
    """The result of `audit_plan`."""

    costs: list[Cost]
    probe_queries: int
    # Whether the text would leave this machine.
    remote: bool
    # The estimated pairs and queries for 90% power, for each training regime and access level.
    needs: list[dict[str, Any]]
    # One for each access level and prompt form.
    totals: list[TotalCost]


class _Prices(Config):
    """The prices of a million input tokens and of a million output tokens."""

    input_price: float | None = Field(None, ge=0, le=1e12)
    output_price: float | None = Field(None, ge=0, le=1e12)

    @model_validator(mode="after")
    def _check_both_or_neither(self) -> Self:
        if (self.input_price is None) != (self.output_price is None):
            raise ValueError("specify both input_price and output_price, or neither.")
        return self

    def compute_price(self, prompt_tokens: int, completion_tokens: int) -> float | None:
        """Return the price of `prompt_tokens` and `completion_tokens`, or None if no prices are set."""
        if self.input_price is None or self.output_price is None:
            return None
        total = prompt_tokens * self.input_price + completion_tokens * self.output_price
        return total / _TOKENS_PER_PRICE_UNIT


class _AccessLevel(NamedTuple):
    """An access level that a probe could find, and the prompt forms that it could select at that level."""

    name: str
    access: Access
    prompt_forms: Sequence[str] = ("completion",)


class _Usage(NamedTuple):
    queries: int
    prompt_tokens: int
    completion_tokens: int


def audit_plan(
    keys: _Paths,
    ledgers: _Paths,
    *,
    alpha: float | None = None,
    max_queries: int | None = None,
    tests: Sequence[str] = (),
    published_before: date | str | None = None,
    before: PathLike | None = None,
    smallest_effect: float | None = None,
    input_price: float | None = None,
    output_price: float | None = None,
    **suspect: object,
) -> AuditPlan:
    """Return the cost of `audit` for each access level and prompt form that its probe could select.

    `input_price` and `output_price` are the prices of a million tokens. `keys`, `ledgers`, `alpha`,
    `max_queries`, `tests`, `published_before`, `before`, `smallest_effect` and the `suspect` options have the
    same meaning as in `audit`. No query is sent, and no ledger changes.
    """
    options = validate_options(
        AuditOptions,
        {
            "alpha": alpha,
            "max_queries": max_queries,
            "tests": tests,
            "published_before": published_before,
            "smallest_effect": smallest_effect,
        },
    )
    prices = validate_options(_Prices, {"input_price": input_price, "output_price": output_price})
    target = validate_options(Suspect, suspect) if any(suspect.values()) else None
    is_remote = not (target and target.model)
    key_paths = to_path_list(keys)
    owners = read_owners(key_paths, to_path_list(ledgers))
    query_budget = compute_query_budget(owners, options)
    earlier_plans = read_earlier_audit(Path(before), key_paths, owners).tested_plans if before else {}
    fixed_tests = {*options.tests, *(name for plan in earlier_plans.values() for name in plan.tests)}
    levels = _list_access_levels(target, fixed_tests)
    # Canaries are queried again as they were before, in a chat or without one.
    chat_modes = {plan.asks_questions for plan in earlier_plans.values() if plan.canary_facts}
    levels = [level for level in levels if level.access.chat in chat_modes] or levels
    costs = []
    with open_local_executor(None, (), quiet=True) as executor:
        for owner in owners:
            if not owner.ledger:
                continue
            with open_ledger(owner.ledger, owner.key, writing=False) as ledger:
                snapshot = LedgerSnapshot(ledger)
                audit_number = audit_log.count_audits(ledger) + 1
                earlier_plan = earlier_plans.get(owner.key.fingerprint)
                for level in levels:
                    criteria = SelectionCriteria(
                        options,
                        level.access,
                        target.label if target else "any",
                        query_budget,
                        reference=(earlier_plan and earlier_plan.reference) or "",
                        request_fields=target.request_fields if target else (),
                        may_stop_early=True,
                    )
                    plan = select_or_repeat_tests(snapshot, criteria, earlier_plans)
                    data = load_owner_data(snapshot, plan)
                    prompts = make_prompts(executor, data, QueryConfig())
                    costs += [
                        _compute_cost(data, prompts, level.name, prompt_form, audit_number)
                        for prompt_form in level.prompt_forms
                    ]
    tested_keys = [owner.key for owner in owners if owner.ledger]
    probe_queries = MAX_PROBE_QUERIES if is_remote else 0
    costs_by_route: dict[tuple[str, str], list[Cost]] = {}
    for cost in costs:
        costs_by_route.setdefault((cost.access, cost.prompt_form), []).append(cost)
    totals = [
        _compute_total(route_costs, tested_keys[0], probe_queries, prices)
        for route_costs in costs_by_route.values()
    ]
    test_count = sum(len(cost.tests) for cost in costs) // len(totals)
    max_audit_number = max(cost.audit_number for cost in costs)
    sample_sizes = estimate_sample_sizes(tested_keys, options.alpha, test_count, max_audit_number)
    return AuditPlan(costs, probe_queries, is_remote, sample_sizes, totals)


def _list_access_levels(suspect: Suspect | None, fixed_tests: Collection[str]) -> list[_AccessLevel]:
    """Return the access levels that `suspect` could have.

    If `fixed_tests` is not empty, the audit runs those tests at every level.
    """
    full_access = Access(logprobs=True, top_logprobs=True)
    # A chat's top tokens change the test, and not the queries.
    chat_level = _AccessLevel("chat", Access(chat=True, top_logprobs=bool(fixed_tests)), _CHAT_PROMPT_FORMS)
    if suspect and (suspect.chat or suspect.anthropic):
        return [chat_level]
    if suspect and suspect.model:
        return [_AccessLevel("any" if fixed_tests else "logprobs", full_access)]
    if "twin_logprob" in fixed_tests:
        return [_AccessLevel("any", full_access)]
    if fixed_tests:
        return [_AccessLevel("any", full_access), chat_level]
    return [
        _AccessLevel("logprobs", full_access),
        _AccessLevel("top_logprobs", Access(top_logprobs=True)),
        _AccessLevel("text", Access()),
        chat_level,
    ]


def _measure_usage(
    key: Key,
    prompts: Sequence[Prompt],
    pairs: Sequence[Pair],
    canary_prompts: Sequence[str],
    prompt_form: str,
) -> _Usage:
    """Return the usage of `prompts`, `pairs` and `canary_prompts` in `prompt_form`, in tokens of `key`."""
    config = QueryConfig()
    is_chat = prompt_form != "completion"
    twin_tokens = config.chat_new_tokens if is_chat else config.twin_new_tokens
    canary_tokens = config.question_new_tokens if is_chat else config.canary_new_tokens
    twins = [twin for pair in pairs for twin in (pair.first, pair.second)]
    inputs = [*twins, *canary_prompts]
    # A server generates one token with each text that it scores.
    completion_tokens = len(twins) + len(canary_prompts) * canary_tokens
    for row in prompts:
        if is_chat:
            messages = build_chat_messages(row.prompt, prompt_form)
            inputs.append("\n".join(message["content"] for message in messages))
        else:
            inputs.append(row.prompt)
        new_tokens = twin_tokens if row.marked else config.key_new_tokens
        completion_tokens += get_max_answer_tokens(row.prompt, new_tokens, prompt_form)
    return _Usage(len(inputs), len(key.tokenizer.encode(inputs).ids), completion_tokens)


def _compute_cost(
    data: OwnerAuditData, prompts: Sequence[Prompt], access_level: str, prompt_form: str, audit_number: int
) -> Cost:
    distinct_prompts = list({(row.prompt, row.marked): row for row in prompts}.values())
    canary_prompts = [fact.prompt for fact in data.canary_facts]
    usage = _measure_usage(data.key, distinct_prompts, list_scored_pairs(data), canary_prompts, prompt_form)
    return Cost(
        owner=data.plan.owner,
        access=access_level,
        tests=data.plan.tests,
        audit_number=audit_number,
        **usage._asdict(),
        originals=len(data.originals),
        pairs=len(data.queried_pairs),
        whole_twins=data.plan.twin_test == "twin_logprob",
        prompt_form=prompt_form,
        method=get_marking_method(data.key),
        interim_pairs=len(data.select_interim_pairs().queried_pairs) if data.plan.interim_share else 0,
        canary_facts=len(canary_prompts),
    )


def _compute_total(costs: Sequence[Cost], key: Key, probe_queries: int, prices: _Prices) -> TotalCost:
    """Return the sum of the controls, the probe and `costs`, which share an access level and a form."""
    prompt_form = costs[0].prompt_form
    # The controls are sent again after a futility check.
    controls = CONTROLS * (2 if any(cost.interim_pairs for cost in costs) else 1)
    prompts = []
    pairs = []
    if any(cost.pairs and cost.whole_twins for cost in costs):
        pairs += [control.make_pair() for control in controls]
    if any(cost.pairs and not cost.whole_twins for cost in costs):
        prompts += [control.make_prompt() for control in controls]
    canary_prompts = []
    if any(cost.canary_facts for cost in costs):
        is_chat = prompt_form != "completion"
        canary_prompts = [control.make_prompt(is_chat).prompt for control in QUESTION_CONTROLS]
    # Each query of the probe counts as the longest control, with a response as long as the key test's.
    prompts += [Prompt(prompt=max((control.prompt for control in CONTROLS), key=len))] * probe_queries
    usages: list[Cost | _Usage] = [*costs, _measure_usage(key, prompts, pairs, canary_prompts, prompt_form)]
    prompt_tokens = sum(usage.prompt_tokens for usage in usages)
    completion_tokens = sum(usage.completion_tokens for usage in usages)
    return TotalCost(
        access=costs[0].access,
        prompt_form=prompt_form,
        queries=sum(usage.queries for usage in usages),
        prompt_tokens=prompt_tokens,
        completion_tokens=completion_tokens,
        price=prices.compute_price(prompt_tokens, completion_tokens),
    )
