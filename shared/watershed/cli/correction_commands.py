"""Defines the CLI commands `revert` and `withdraw`."""

import argparse
import json
from typing import TYPE_CHECKING

import watershed
from watershed.cli.arguments import AddParser, add_flag, select_options
from watershed.common.defaults import DEFAULT_TEXT_COLUMN
from watershed.common.escaping import escape_unprintable

if TYPE_CHECKING:
    from watershed.commands.withdraw import Withdrawal


def add_commands(add_parser: AddParser) -> None:
    """Register `revert` and `withdraw` through `add_parser`."""
    _configure_revert_parser(add_parser("revert", help="publish chosen edits as their originals from now on"))
    _configure_withdraw_parser(
        add_parser("withdraw", help="stop documents from being released again or sent to a suspect")
    )


def _add_common_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--key", metavar="FILE", required=True)
    parser.add_argument("--ledger", metavar="FILE", required=True)
    add_flag(parser, "--json", "print the result as JSON")


def _configure_revert_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", metavar="ID", nargs="*", help="an id from a review file")
    parser.add_argument(
        "--text",
        dest="texts",
        metavar="SENTENCE",
        action="append",
        help="a sentence whose edits to revert, in its original or released form; may be repeated",
    )
    _add_common_options(parser)
    parser.set_defaults(handler=_handle_revert)


def _handle_revert(args: argparse.Namespace) -> None:
    reverted_texts = watershed.revert(args.key, args.ledger, **select_options(args, "ids", "texts"))
    if args.json:
        print(json.dumps([vars(row) for row in reverted_texts]))
        return
    for row in reverted_texts:
        print(f"Reverted {row.id}: {escape_unprintable(row.original)}")
    print("Run `watershed mark` again to publish the originals. These pairs stay in every audit.")


def _configure_withdraw_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("labels", metavar="LABEL", nargs="*", help="a document's title, URL or file name")
    parser.add_argument("--documents", metavar="CORPUS", help="the documents, in any format that mark reads")
    parser.add_argument("--text-column", metavar="NAME", help=f"default: {DEFAULT_TEXT_COLUMN}")
    add_flag(parser, "--exact", "select only these exact texts, and no other version of them")
    add_flag(parser, "--undo", "reinstate the documents")
    add_flag(parser, "--dry-run", "print the documents and the cost, and change nothing")
    _add_common_options(parser)
    parser.set_defaults(handler=_handle_withdraw)


def _handle_withdraw(args: argparse.Namespace) -> None:
    options = select_options(args, "labels", "documents", "text_column", "exact", "undo", "dry_run")
    withdrawal = watershed.withdraw(args.key, args.ledger, **options)
    if args.json:
        print(json.dumps(vars(withdrawal)))
        return
    _print_withdrawal(withdrawal, "Reinstated" if args.undo else "Withdrawn")
    if args.dry_run:
        print("This was a dry run: the ledger has not changed.")


def _print_withdrawal(withdrawal: "Withdrawal", heading: str) -> None:
    print(f"{heading:12}{len(withdrawal.documents):,} versions, with {withdrawal.changed_pairs:,} pairs")
    for label in withdrawal.documents:
        print(f"  {escape_unprintable(label)}")
    if not withdrawal.withdrawn_pairs:
        print(f"{'Cost':12}none: no pair is withdrawn")
        return
    share = withdrawal.withdrawn_pairs / withdrawal.total_pairs
    print(
        f"{'Cost':12}{withdrawal.withdrawn_pairs:,} of the ledger's {withdrawal.total_pairs:,} pairs "
        f"({share:.1%}) are withdrawn"
    )
    print("An audit never sends them. If it samples any, it counts each as a loss of the largest weight,")
    print("multiplies its p-value by 5, and cannot give the unlearning verdict `removed`.")
