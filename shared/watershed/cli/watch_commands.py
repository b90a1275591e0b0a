"""Defines the CLI command `watch`, and prints its results."""

import argparse
import json
import resource
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import watershed
from watershed.cli.arguments import AddParser, add_flag, select_options
from watershed.common.escaping import escape_unprintable

if TYPE_CHECKING:
    from watershed.commands.watch_plan import RoundCost, WatchPlan


def add_commands(add_parser: AddParser) -> None:
    """Register `watch` through `add_parser`."""
    _configure_watch_parser(add_parser("watch", help="audit endpoints on a schedule"))


def _configure_watch_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spec", metavar="SPEC.yaml")
    add_flag(parser, "--once", "run one round immediately, and exit")
    add_flag(parser, "--dry-run", "print the cost of the next round, and send no query")
    add_flag(parser, "--cluster", "send the queries from the cluster at WATERSHED_URL")
    add_flag(parser, "--json", "print one JSON object for each endpoint and owner")
    add_flag(parser, "--quiet", "show no progress")
    parser.set_defaults(handler=_handle_watch)


def _handle_watch(args: argparse.Namespace) -> None:
    if args.dry_run:
        from watershed.commands.watch_plan import watch_plan

        plan = watch_plan(args.spec)
        if args.json:
            print(json.dumps(asdict(plan)))
        else:
            _print_plan(plan)
        return
    _raise_open_file_limit()
    for rows in watershed.watch(args.spec, **select_options(args, "once", "cluster", "quiet")):
        if args.json:
            sys.stdout.writelines(f"{json.dumps(row)}\n" for row in rows)
        else:
            _print_round(rows)
        sys.stdout.flush()


def _raise_open_file_limit() -> None:
    """Raise the soft limit on open files to the hard limit. Many endpoints need over 1,024 sockets."""
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))


def _print_round(rows: Sequence[Mapping[str, Any]]) -> None:
    """Print the `rows` of one round, grouped by suspect."""
    rows_by_suspect = defaultdict(list)
    for row in rows:
        rows_by_suspect[row["suspect"]].append(row)
    owner_width = max((len(escape_unprintable(row["owner"])) for row in rows), default=0)
    for suspect, suspect_rows in rows_by_suspect.items():
        print(f"{rows[0]['started']}  round {rows[0]['round']:,}  {escape_unprintable(suspect)}")
        for row in suspect_rows:
            line = (
                f"  {escape_unprintable(row['owner']):{owner_width}}  {row['verdict']:12}  "
                f"p = {row['p_value']:<8.2g}  {_describe_audit(row)}{escape_unprintable(row['note'])}"
            )
            print(line.rstrip())


def _describe_audit(row: Mapping[str, Any]) -> str:
    if not row["audit_number"]:
        return ""
    details = [f"audit {row['audit_number']:,}"]
    if row["sealed"]:
        details.append("sealed")
    if row["audited_round"] != row["round"]:
        details.append(f"carried over from {row['audited'][:10]}")
    return f"{', '.join(details)}; evidence for {row['audits_left']:,} more. "


def _print_plan(plan: "WatchPlan") -> None:
    for error in plan.errors:
        print(escape_unprintable(error), file=sys.stderr)
    for endpoint in plan.endpoints:
        access = f"{endpoint.access} access" if endpoint.access else "access unknown"
        print(f"{escape_unprintable(endpoint.suspect)} ({access})")
        if endpoint.access:
            print(f"  unchanged  {_format_costs([endpoint.unchanged])}")
            print(f"  changed    {_format_costs([endpoint.changed])}")
        else:
            print(f"  at most    {_format_costs([endpoint.changed])}")
    print(f"Round {plan.round:,}")
    print(
        f"  if no model has changed     {_format_costs([endpoint.unchanged for endpoint in plan.endpoints])}"
    )
    print(f"  if every model has changed  {_format_costs([endpoint.changed for endpoint in plan.endpoints])}")


def _format_costs(costs: Sequence["RoundCost"]) -> str:
    return (
        f"{sum(cost.audits for cost in costs):,} audits, {sum(cost.queries for cost in costs):,} queries, "
        f"{sum(cost.prompt_tokens for cost in costs):,} tokens in, "
        f"up to {sum(cost.completion_tokens for cost in costs):,} out"
    )
