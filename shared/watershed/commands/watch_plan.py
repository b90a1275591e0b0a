"""`watershed watch --dry-run`: computes the cost of the next round, and sends no query."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from watershed.auditing.suspect import Suspect
from watershed.commands.audit_plan import Cost, audit_plan
from watershed.common.atomic_files import PathLike
from watershed.errors import WatershedError
from watershed.ledger.database import get_timestamp
from watershed.ledger.protocol import MAX_PROBE_QUERIES
from watershed.watching.carry_over import find_audit_reason
from watershed.watching.fingerprint import SAMPLE_COUNT
from watershed.watching.fingerprint_prompts import FINGERPRINT_PROMPTS
from watershed.watching.owners import WatchedOwner, load_owners
from watershed.watching.state import EndpointState, OwnerState
from watershed.watching.workflow import get_history, read_spec
from watershed.watermark.controls import CONTROLS


@dataclass(frozen=True)
class RoundCost:
    """The cost of one endpoint in one round."""

    audits: int
    # With the probe at its maximum, the fingerprint and the controls.
    queries: int
    # Of the queries made from the owners' text, counted with the keys' tokenizers.
    prompt_tokens: int
    completion_tokens: int


@dataclass(frozen=True)
class EndpointPlan:
    """The cost of the endpoint `suspect` if its model is `unchanged`, and if it has `changed`."""

    suspect: str
    # The access level at its last fingerprint. If it is None, the costs are those of the costliest level.
    access: str | None
    unchanged: RoundCost
    changed: RoundCost


@dataclass(frozen=True)
class WatchPlan:
    """The result of `watch_plan`."""

    round: int
    endpoints: list[EndpointPlan]
    # A message for each key, ledger or setting that is invalid.
    errors: list[str]


def watch_plan(spec: PathLike) -> WatchPlan:
    """Return the cost of the next round of the watch in the YAML file `spec`. No file changes."""
    spec_path = Path(spec)
    watch_spec = read_spec(spec_path)
    history = get_history(watch_spec, spec_path.parent)
    last_round_number = history.find_last_round_number()
    state = history.read_state(last_round_number)
    owner_set = load_owners(watch_spec, spec_path.parent, state.ledger_owners)
    errors = list(owner_set.errors)
    owner_costs = []
    for owner in owner_set.owners:
        try:
            owner_costs.append((owner, _compute_owner_costs(owner)))
        except WatershedError as error:
            errors.append(str(error))
    timestamp = get_timestamp()
    max_age_days = watch_spec.max_age_days
    sample_queries = len(FINGERPRINT_PROMPTS) if max_age_days else 0
    endpoint_plans = []
    for suspect in watch_spec.endpoints:
        endpoint = state.endpoints.get(suspect.label) or EndpointState()
        fingerprint = endpoint.fingerprint
        access = fingerprint.access if fingerprint else None
        all_costs = []
        due_costs = []
        for owner, costs in owner_costs:
            if not costs:
                continue
            all_costs.append(_select_cost(costs, suspect, access))
            last_audit = (endpoint.owners.get(owner.name) or OwnerState()).last_audit
            fingerprint_id = fingerprint.id if fingerprint else None
            if find_audit_reason(owner, last_audit, fingerprint_id, timestamp, max_age_days, history.root):
                due_costs.append(all_costs[-1])
        changed = _sum_costs(all_costs, SAMPLE_COUNT * sample_queries)
        unchanged = _sum_costs(due_costs, sample_queries) if fingerprint else changed
        level = _get_access_level(access) if access is not None else None
        endpoint_plans.append(EndpointPlan(suspect.label, level, unchanged, changed))
    return WatchPlan(last_round_number + 1, endpoint_plans, errors)


def _compute_owner_costs(owner: WatchedOwner) -> list[Cost]:
    """Return the cost of auditing `owner` at each access level, or [] if its files are invalid."""
    if not (owner.files and owner.files.key.path and owner.files.ledger):
        return []
    options = owner.options.model_dump(include={"alpha", "max_queries", "tests", "published_before"})
    return audit_plan(owner.files.key.path, owner.files.ledger, **options).costs


def _get_access_level(access: Mapping[str, Any]) -> str:
    return next((name for name in ("chat", "logprobs", "top_logprobs") if access.get(name)), "text")


def _select_cost(costs: Sequence[Cost], suspect: Suspect, access: Mapping[str, Any] | None) -> Cost:
    """Return the largest of `costs` that is possible for `suspect`, whose `access` may be unknown."""
    level = "chat" if suspect.chat or suspect.api == "anthropic" else None
    if access is not None:
        level = _get_access_level(access)
    possible_costs = [cost for cost in costs if cost.access == level] or costs
    return max(possible_costs, key=lambda cost: (cost.queries, cost.prompt_tokens))


def _sum_costs(costs: Sequence[Cost], fingerprint_queries: int) -> RoundCost:
    control_queries = sum(len(CONTROLS) * (2 if cost.whole_twins else 1) for cost in costs)
    owner_queries = sum(cost.queries for cost in costs)
    return RoundCost(
        audits=len(costs),
        queries=MAX_PROBE_QUERIES + fingerprint_queries + control_queries + owner_queries,
        prompt_tokens=sum(cost.prompt_tokens for cost in costs),
        completion_tokens=sum(cost.completion_tokens for cost in costs),
    )
