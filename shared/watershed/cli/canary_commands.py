"""Defines the CLI command `canary`."""

import argparse
import json

import watershed
from watershed.cli.arguments import AddParser, add_flag, add_seal_options, select_options
from watershed.common.defaults import DEFAULT_CANARY_DOCUMENTS, DEFAULT_CANARY_ENTITIES


def add_commands(add_parser: AddParser) -> None:
    """Register `canary` through `add_parser`."""
    parser = add_parser("canary", help="write documents about invented things, to publish and audit later")
    parser.add_argument("--key", metavar="FILE", required=True)
    parser.add_argument("--ledger", metavar="FILE", required=True)
    parser.add_argument(
        "--out", metavar="PATH", required=True, help="a .jsonl or .csv file, or a directory for HTML pages"
    )
    parser.add_argument(
        "--entities",
        metavar="N",
        type=int,
        help=f"the total that the ledger should have; default: {DEFAULT_CANARY_ENTITIES}, if it has none",
    )
    parser.add_argument(
        "--documents", metavar="N", type=int, help=f"for each new entity; default: {DEFAULT_CANARY_DOCUMENTS}"
    )
    add_seal_options(parser)
    add_flag(parser, "--json", "print the result as JSON")
    parser.set_defaults(handler=_handle_canary)


def _handle_canary(args: argparse.Namespace) -> None:
    options = select_options(args, "entities", "documents", "seal", "suspects", "beacon")
    result = watershed.canary(args.key, args.ledger, args.out, **options)
    if args.json:
        print(json.dumps(vars(result)))
    elif result.commitment:
        print(f"Commitment: {result.commitment}")
        print("Publish it before the beacon's value exists. Then run this command again with --beacon.")
    else:
        print(
            f"{args.out} has {result.documents:,} documents ({result.words:,} words), which state "
            f"{result.facts:,} facts about {result.entities:,} invented entities."
        )
        print("Publish all of them where crawlers can read them, labelled as fiction.")
        print(
            "Back up the key and the ledger, and keep both secret. `watershed audit` asks about these facts."
        )
