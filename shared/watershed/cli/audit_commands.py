"""Defines the CLI commands `audit` and `verify`."""

import argparse
import json
from dataclasses import asdict

import watershed
from watershed.cli import watch_commands
from watershed.cli.arguments import AddParser, add_flag, add_list_option, select_options
from watershed.cli.audit_output import print_audit, print_plan, print_verification
from watershed.cli.suspect_options import SUSPECT_OPTIONS, add_suspect_options
from watershed.common.defaults import (
    DEFAULT_ALPHA,
    DEFAULT_AUDIT_DIRECTORY,
    DEFAULT_QUERIES,
    DEFAULT_SMALLEST_EFFECT,
)
from watershed.errors import WatershedError

_RUN_OPTIONS = ("out", "alpha", "reference", "smallest_effect", "skip_control", "cluster", "quiet")
# The options that determine which prompts an audit sends.
_PROMPT_OPTIONS = ("max_queries", "tests", "published_before", "before")


def add_commands(add_parser: AddParser) -> None:
    """Register `audit`, `verify` and `watch` through `add_parser`."""
    _configure_audit_parser(
        add_parser("audit", help="test whether a third party's model was trained on a release")
    )
    _configure_verify_parser(add_parser("verify", help="recompute an audit's verdict from its bundle"))
    watch_commands.add_commands(add_parser)


def _add_common_options(parser: argparse.ArgumentParser) -> None:
    add_list_option(parser, "--key", "FILE_OR_DIR", required=True)
    add_list_option(parser, "--ledger", "FILE", default=[])
    add_flag(parser, "--json", "print the results as one JSON object")


def _configure_audit_parser(parser: argparse.ArgumentParser) -> None:
    _add_common_options(parser)
    add_suspect_options(parser)
    parser.add_argument(
        "--alpha", metavar="A", type=float, help=f"the significance level; default: {DEFAULT_ALPHA}"
    )
    parser.add_argument("--out", metavar="DIR", help=f"default: {DEFAULT_AUDIT_DIRECTORY}")
    parser.add_argument(
        "--max-queries", metavar="N", type=int, help=f"in total; default: {DEFAULT_QUERIES:,} per owner"
    )
    parser.add_argument("--tests", metavar="TEST", nargs="+", help="default: the most powerful twin test")
    parser.add_argument(
        "--reference", metavar="MODEL", help="the suspect's base model, from before the release"
    )
    parser.add_argument(
        "--published-before", metavar="YYYY-MM-DD", help="test only text released before this date"
    )
    parser.add_argument("--before", metavar="BUNDLE", help="an audit from before unlearning, to compare with")
    parser.add_argument(
        "--smallest-effect",
        metavar="SHARE",
        type=float,
        help=f"stop early once this effect is ruled out; 0.5 never stops; default: {DEFAULT_SMALLEST_EFFECT}",
    )
    add_flag(parser, "--skip-control", "audit a suspect that fails the positive control; never not_detected")
    add_flag(parser, "--dry-run", "only print the cost, and what would be sent")
    for direction in ("input", "output"):
        parser.add_argument(
            f"--{direction}-price",
            metavar="PRICE",
            type=float,
            help=f"with --dry-run, the price of a million {direction} tokens",
        )
    add_flag(parser, "--cluster", "send the queries from the cluster at WATERSHED_URL")
    add_flag(parser, "--quiet", "show no progress")
    parser.set_defaults(handler=_handle_audit)


def _handle_audit(args: argparse.Namespace) -> None:
    if args.dry_run:
        _plan_audit(args)
    elif args.export_prompts:
        _export_prompts(args)
    else:
        _run_audit(args)


def _plan_audit(args: argparse.Namespace) -> None:
    if args.responses:
        raise WatershedError("--dry-run does not apply to --responses, which sends no query. Omit --dry-run.")
    options = select_options(
        args, "alpha", "smallest_effect", "input_price", "output_price", *_PROMPT_OPTIONS, *SUSPECT_OPTIONS
    )
    plan = watershed.audit_plan(args.key, args.ledger, **options)
    if args.json:
        print(json.dumps(asdict(plan)))
    else:
        print_plan(plan)


def _export_prompts(args: argparse.Namespace) -> None:
    options = select_options(args, *_PROMPT_OPTIONS)
    prompt_count = watershed.export_prompts(args.key, args.ledger, args.export_prompts, **options)
    if args.json:
        print(json.dumps({"prompts": prompt_count}))
    else:
        print(f"Wrote {prompt_count:,} prompts. Add a `response` to each, and give the file as --responses.")


def _run_audit(args: argparse.Namespace) -> None:
    options = select_options(args, *_RUN_OPTIONS, *_PROMPT_OPTIONS, *SUSPECT_OPTIONS)
    finished_audit = watershed.audit(args.key, args.ledger, **options)
    if args.json:
        print(json.dumps(finished_audit.results))
    else:
        print_audit(finished_audit.results, finished_audit.out)


def _configure_verify_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE")
    _add_common_options(parser)
    add_list_option(parser, "--commitment", "HEX", dest="commitments", help="a published commitment")
    add_list_option(parser, "--beacon", "HEX", dest="beacons", help="a seal's value, from the public record")
    parser.add_argument(
        "--before", metavar="BUNDLE", help="the earlier audit, if the bundle does not contain it"
    )
    parser.set_defaults(handler=_handle_verify)


def _handle_verify(args: argparse.Namespace) -> None:
    options = select_options(args, "commitments", "beacons", "before")
    verification = watershed.verify(args.bundle, args.key, args.ledger, **options)
    if args.json:
        details = {
            "audits": verification.audits,
            "seals": verification.seals,
            "unchecked": verification.unchecked,
        }
        print(json.dumps(verification.results | details))
    else:
        print_verification(verification)
