"""Defines the CLI commands `run` and `list`."""

import argparse

import watershed
from watershed.cli.arguments import AddParser, add_flag, add_list_option, select_options
from watershed.cli.output import print_dry_run, print_verdicts


def add_commands(add_parser: AddParser) -> None:
    """Register `run` and `list` through `add_parser`."""
    _configure_run_parser(add_parser("run", help="run a benchmark spec, and write its report"))
    list_parser = add_parser("list", help="list the schemes, attacks, unlearners and stages")
    list_parser.set_defaults(handler=_handle_list)


def _configure_run_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spec", metavar="SPEC.yaml")
    parser.add_argument("--out", metavar="DIR", help="default: runs/NAME; finished tasks there are reused")
    parser.add_argument("--seed", type=int, help="overrides the spec's seed")
    add_list_option(parser, "--key", "FILE_OR_DIR", dest="keys", help="the keys in watermark.keys")
    add_flag(parser, "--dry-run", "only print the tasks and their estimated cost")
    add_flag(parser, "--quiet", "show no progress")
    parser.set_defaults(handler=_handle_run)


def _handle_run(args: argparse.Namespace) -> None:
    if args.dry_run:
        print_dry_run(watershed.dry_run(args.spec, **select_options(args, "out", "seed")))
        return
    finished_run = watershed.run(args.spec, **select_options(args, "out", "seed", "keys", "quiet"))
    print_verdicts(finished_run.results, finished_run.out)


def _handle_list(_: argparse.Namespace) -> None:
    from watershed import plugins

    for kind in plugins.KINDS:
        print(f"{kind}: {', '.join(plugins.list_plugin_names(kind)) or 'none installed'}")
