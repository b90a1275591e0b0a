"""Prints the results of `audit` and `verify` as text."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from watershed.cli.needs_output import print_canary_advice, print_comparison, print_sample_sizes
from watershed.common.defaults import DEFAULT_SMALLEST_EFFECT
from watershed.common.escaping import escape_unprintable

if TYPE_CHECKING:
    from watershed.commands.audit_plan import AuditPlan, Cost, TotalCost
    from watershed.commands.verify import Verification

# Keyed by a seal's `confirmed_by` field.
_BEACON_CONFIRMATIONS = {
    "signature": "as its signature proves",
    "caller": "as you gave it",
    "": "by the owner's word alone",
}
_ACCESS_BY_TEST = {"twin_logprob": "logprobs", "twin_top": "top_logprobs", "twin_text": "text"}


def _format_audit_count(row: Mapping[str, Any]) -> str:
    if not row["audit_number"]:
        return ""
    sealed_suffix = ", sealed" if row["sealed"] else ""
    return f"audit {row['audit_number']:,}{sealed_suffix}; evidence for {row['audits_left']:,} more. "


def _print_owner_verdicts(rows: Sequence[Mapping[str, Any]]) -> None:
    owner_width = max(len(escape_unprintable(row["owner"])) for row in rows)
    for row in rows:
        line = (
            f"  {escape_unprintable(row['owner']):{owner_width}}  {row['verdict']:12}  p = "
            f"{row['p_value']:<8.2g}  "
            f"{_format_audit_count(row)}{escape_unprintable(row['note'])}"
        )
        print(line.rstrip())


def _format_bound(bound: Mapping[str, Any], unit: str) -> str:
    upper_bound = math.ceil(1000 * bound["at_most"] - 1e-9) / 1000
    return (
        f"at most {upper_bound:.1%} over {bound[unit]:,} {unit}, with {bound['confidence']:.0%} confidence."
    )


def _print_bounds(results: Mapping[str, Any]) -> None:
    """Print the bounds of each owner in `results` that has any. Format version 1 has none."""
    for row in results["owners"]:
        owner = escape_unprintable(row["owner"])
        if row.get("bound"):
            stop_suffix = " The audit stopped early." if row["stopped_early"] else ""
            print(f"Effect of {owner}: {_format_bound(row['bound'], 'pairs')}{stop_suffix}")
        if row.get("canary_bound"):
            print(f"Right answers on the canaries of {owner}: {_format_bound(row['canary_bound'], 'facts')}")
    if any(row.get("bound") for row in results["owners"]):
        print(
            f"50% is no effect. One copy in pre-training has left {DEFAULT_SMALLEST_EFFECT:.0%} or less, "
            "measured with log-probabilities."
        )


def _print_warnings(results: Mapping[str, Any]) -> None:
    """Print any failed controls, sampled decoding and commonest error of `results`."""
    controls = results.get("controls")
    access = results["access"]
    if controls and access and not access.get("passed_control"):
        print("The suspect failed the probe's positive control, so no verdict can be not_detected.")
    if controls and controls["passed"] < controls["asked"]:
        failed_count = controls["asked"] - controls["passed"]
        consequence = "" if controls["usable"] else " A test whose controls failed cannot give not_detected."
        print(f"Controls: {failed_count:,} of {controls['asked']:,} failed.{consequence}")
    if access.get("sampled"):
        print("The server refuses greedy decoding, so its answers were sampled and will not repeat exactly.")
    error = results.get("commonest_error")
    if error:
        print(f"Commonest error ({error['count']:,}): {escape_unprintable(error['message'])}")


def _print_results(results: Mapping[str, Any]) -> None:
    print(f"{escape_unprintable(results['suspect'])}, at alpha {results['alpha']:g}")
    _print_owner_verdicts(results["owners"])
    _print_bounds(results)
    _print_warnings(results)
    if len(results["owners"]) > 1:
        print(f"Draws most on: {escape_unprintable(results['attribution'] or 'none')}")
        for row in results["royalties"]:
            if row["share"]:
                print(
                    f"  {escape_unprintable(row['owner'])}: {row['share']:.0%} ({row['low']:.0%} to "
                    f"{row['high']:.0%})"
                )
    for row in results["unlearning"]:
        upper_bound = row["signal_left_at_most"]
        bound_suffix = "" if upper_bound is None else f" At most {upper_bound:.0%} of the signal is left."
        print(
            f"Unlearning of {escape_unprintable(row['owner'])}: {row['verdict']}. "
            f"{row['reason']}{bound_suffix}"
        )


def print_audit(results: Mapping[str, Any], output_directory: Path) -> None:
    """Print an audit's `results`, and the paths of its report and bundle in `output_directory`."""
    _print_results(results)
    if not all(row["complete"] for row in results["owners"]):
        print("Run the same command within 24 hours to send the failed queries again.")
    print(f"Report: {output_directory / 'report.html'}")
    print(f"Bundle: {output_directory / 'bundle.zip'}")


def print_verification(verification: "Verification") -> None:
    """Print the verdicts and the seals of `verification`, and the claims that it could not check."""
    print("Verified: the bundle is unchanged, and these verdicts follow from it.")
    _print_results(verification.results)
    for row in verification.results["owners"]:
        owner = row["owner"]
        if owner in verification.audits:
            query_counts = ", ".join(f"{count:,} {outcome}" for outcome, count in row["queries"].items())
            audit_count = verification.audits[owner]
            print(
                f"{escape_unprintable(owner)}: queries: {query_counts}. Audits in the ledger: {audit_count:,}"
            )
    for seal in verification.seals:
        _print_seal(seal)
    if verification.seals:
        print("Check that these commitments were published in this order, and that none was left out.")
    print("Not checked:")
    for claim in verification.unchecked:
        print(f"  {escape_unprintable(claim)}")


def _print_seal(seal: Mapping[str, Any]) -> None:
    confirmation = _BEACON_CONFIRMATIONS[seal["confirmed_by"]]
    deadline = seal["published"] or "that value was known"
    print(f"Seal of {escape_unprintable(seal['owner'])}: {seal['commitment']}")
    print(
        f"  {escape_unprintable(seal['beacon'])} has the value {escape_unprintable(seal['value'])}, "
        f"{confirmation}"
    )
    print(f"  Check that the commitment was published before {deadline}")


def print_plan(plan: "AuditPlan") -> None:
    """Print the cost of `plan` for each access level and prompt form, and what it could find and disclose."""
    for total in plan.totals:
        _print_total_cost(total)
        for cost in plan.costs:
            if (cost.access, cost.prompt_form) == (total.access, total.prompt_form):
                _print_owner_cost(cost)
    if plan.remote:
        print(f"Totals include the controls, and a probe of up to {plan.probe_queries} queries.")
        print("Reasoning tokens come on top, and can cost many times as much. So do retries.")
        print("Tokens are counted with your key's tokenizer. The provider's count will differ.")
    else:
        print("Totals include the controls.")
    if any(cost.pairs for cost in plan.costs):
        print()
        _print_plan_needs(plan)
        print()
    if not plan.remote:
        print("The model runs here, so no text leaves this machine.")
    elif any(cost.pairs or cost.originals for cost in plan.costs):
        print("One twin of each pair, and any original, is unpublished. The provider may train on them.")


def _print_total_cost(total: "TotalCost") -> None:
    form_suffix = "" if total.prompt_form == "completion" else f", by {total.prompt_form}"
    price_suffix = "" if total.price is None else f". Price: about {max(total.price, 0.01):,.2f}"
    print(
        f"With {total.access} access{form_suffix}: {total.queries:,} queries, "
        f"{total.prompt_tokens:,} tokens in, up to {total.completion_tokens:,} out{price_suffix}"
    )


def _print_owner_cost(cost: "Cost") -> None:
    twin_extent = "both twins" if cost.whole_twins else "most of both twins"
    disclosures = []
    if cost.canary_facts:
        disclosures.append(f"queries about {cost.canary_facts:,} canary facts")
    if cost.originals:
        disclosures.append(f"the starts of {cost.originals:,} originals")
    if cost.pairs:
        disclosures.append(f"{twin_extent} of {cost.pairs:,} pairs")
    disclosed_text = ", and ".join(disclosures) or "no pairs"
    stop_suffix = f"; may stop after {cost.interim_pairs:,}" if cost.interim_pairs else ""
    print(
        f"  {escape_unprintable(cost.owner)}, audit {cost.audit_number:,} ({', '.join(cost.tests)}): "
        f"{disclosed_text}{stop_suffix}"
    )


def _print_plan_needs(plan: "AuditPlan") -> None:
    print_sample_sizes(plan.needs)
    costs_by_owner = defaultdict(list)
    for cost in plan.costs:
        costs_by_owner[cost.owner].append(cost)
    for owner, costs in costs_by_owner.items():
        if not costs[0].pairs:
            continue
        pairs_by_access: dict[str, int] = {}
        for cost in costs:
            if cost.access == "chat":
                access_levels = [row["access"] for row in plan.needs if row["suspect"] == "chat"]
            else:
                access_levels = [_ACCESS_BY_TEST[name] for name in cost.tests if name in _ACCESS_BY_TEST]
            pairs_by_access |= dict.fromkeys(access_levels, cost.pairs)
        needs = [row for row in plan.needs if row["method"] in ("any", costs[0].method)]
        subject = f"{escape_unprintable(owner)} has {costs[0].pairs:,} pairs in this audit:"
        print_comparison(subject, pairs_by_access, needs)
    print_canary_advice()
