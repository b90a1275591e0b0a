"""Helpers that the command modules share for declaring and reading arguments."""

import argparse
from collections.abc import Callable
from typing import Any

# The `add_parser` method of argparse's subparsers action.
AddParser = Callable[..., argparse.ArgumentParser]


def select_options(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Return the options among `names` that the user passed in `args`, as keyword arguments.

    An omitted option is None in `args`. It is excluded, so that the called function's default applies.
    """
    values = vars(args)
    return {name: values[name] for name in names if values[name] is not None}


def add_flag(parser: argparse._ActionsContainer, name: str, help_text: str) -> None:
    """Add the boolean option `name` with `help_text` to `parser`. Its value is None if it is omitted."""
    parser.add_argument(name, action="store_true", default=None, help=help_text)


def add_list_option(parser: argparse.ArgumentParser, name: str, metavar: str, **settings: Any) -> None:
    """Add the option `name` to `parser`. It takes one or more values of `metavar`, and may be repeated.

    `settings` are passed to `add_argument`.
    """
    parser.add_argument(name, metavar=metavar, nargs="+", action="extend", **settings)


def add_seal_options(parser: argparse.ArgumentParser) -> None:
    """Add --seal, --suspect and --beacon to `parser`."""
    parser.add_argument(
        "--seal", metavar="BEACON", help="the name of a future public random value; prints a commitment"
    )
    add_list_option(
        parser,
        "--suspect",
        "MODEL",
        dest="suspects",
        help="a model that a sealed audit tests with more power",
    )
    parser.add_argument(
        "--beacon", metavar="HEX", help="the seal's public value; for drand quicknet, the round's signature"
    )
