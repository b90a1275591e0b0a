"""Defines the CLI commands `keygen`, `mark`, `propose` and `detect`."""

import argparse
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

import watershed
from watershed.cli.arguments import AddParser, add_flag, add_list_option, add_seal_options, select_options
from watershed.cli.estimate_output import print_marking_estimate
from watershed.cli.output import print_detection_header, print_detections, print_marking
from watershed.common.defaults import (
    DEFAULT_MAX_ATTEMPTS,
    DEFAULT_MIN_SIMILARITY,
    DEFAULT_PRECISION,
    DEFAULT_SCHEME,
    DEFAULT_TEXT_COLUMN,
)

_CORPUS_HELP = "a table, export, feed or document, a directory of documents, or - for standard input"
_MARK_OPTIONS = (
    "text_column",
    "keep_quoted_copies",
    "review",
    "unreviewed",
    "glossary",
    "seal",
    "suspects",
    "beacon",
    "model",
    "embedder",
    "entailment_model",
    "precision",
    "min_similarity",
    "max_attempts",
    "cluster",
    "quiet",
)


def add_commands(add_parser: AddParser) -> None:
    """Register `keygen`, `mark`, `propose` and `detect` through `add_parser`."""
    _configure_keygen_parser(add_parser("keygen", help="create a secret key for each owner"))
    _configure_mark_parser(
        add_parser("mark", help="write a marked release of a corpus, and its private ledger")
    )
    _configure_propose_parser(add_parser("propose", help="ask a chat model for further sites, as a glossary"))
    _configure_detect_parser(add_parser("detect", help="test each document for the watermark of each key"))


def _configure_keygen_parser(parser: argparse.ArgumentParser) -> None:
    add_list_option(parser, "--owner", "NAME", required=True)
    parser.add_argument("--scheme", help=f"default: {DEFAULT_SCHEME}; see `watershed list`")
    parser.add_argument("--model", help="the model that gates or rewrites, as a Hub id or a directory")
    parser.add_argument(
        "--param",
        dest="params",
        metavar="NAME=VALUE",
        type=_split_assignment,
        action="append",
        help="a parameter of the scheme",
    )
    parser.add_argument("--out", metavar="DIR", required=True)
    parser.set_defaults(handler=_handle_keygen)


def _split_assignment(assignment: str) -> tuple[str, str]:
    name, _, value = assignment.partition("=")
    return name, value


def _handle_keygen(args: argparse.Namespace) -> None:
    options = select_options(args, "scheme", "model")
    if args.params:
        options["params"] = dict(args.params)
    for path in watershed.keygen(args.owner, args.out, **options):
        print(path)


def _configure_mark_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpus", metavar="CORPUS", help=_CORPUS_HELP)
    parser.add_argument("--key", metavar="FILE", required=True)
    parser.add_argument("--out", metavar="RELEASE", help="in the corpus's format; - for standard output")
    parser.add_argument("--ledger", metavar="FILE", help="created if missing; keep it private")
    add_flag(parser, "--dry-run", "estimate the pairs and the time; needs no --out and no --ledger")
    _add_text_column_option(parser)
    add_flag(parser, "--keep-quoted-copies", "publish copies in quotations, code and comments unchanged")
    parser.add_argument(
        "--review", metavar="FILE", help="write the proposed edits to this .xlsx or .csv file, and exit"
    )
    add_flag(parser, "--unreviewed", "publish the rewrites of a rewriting scheme with no review")
    parser.add_argument(
        "--glossary", metavar="FILE.yaml", help="variants to add and to forbid, and the density"
    )
    add_seal_options(parser)
    parser.add_argument(
        "--model",
        help="the model that gates or rewrites, with the key's tokenizer; default: the key's model",
    )
    parser.add_argument("--embedder", help="the model that measures similarity")
    parser.add_argument(
        "--entailment-model", metavar="MODEL", help="the model that checks a rewrite's meaning"
    )
    parser.add_argument(
        "--precision",
        help="float32, bfloat16, int8, or auto for bfloat16 on CUDA and float32 elsewhere; "
        f"default: {DEFAULT_PRECISION}",
    )
    parser.add_argument(
        "--min-similarity", metavar="S", type=float, help=f"default: {DEFAULT_MIN_SIMILARITY}"
    )
    parser.add_argument(
        "--max-attempts", metavar="N", type=int, help=f"drafts per passage; default: {DEFAULT_MAX_ATTEMPTS}"
    )
    add_flag(parser, "--cluster", "run the models on the cluster at WATERSHED_URL")
    add_flag(parser, "--json", "print the summary as one JSON object")
    add_flag(parser, "--quiet", "show no progress")
    parser.set_defaults(handler=_handle_mark, report_usage_error=parser.error)


def _handle_mark_dry_run(args: argparse.Namespace) -> None:
    from watershed.corpus.streams import open_standard_input

    options = select_options(args, "ledger", "text_column", "glossary", "model", "precision")
    with open_standard_input(Path(args.corpus)) as corpus_path:
        estimate = watershed.estimate_marking(corpus_path, args.key, **options)
    if args.json:
        print(json.dumps(estimate, default=vars))
    else:
        print_marking_estimate(estimate)


def _handle_mark(args: argparse.Namespace) -> None:
    from watershed.corpus.streams import STANDARD_STREAM, open_standard_streams

    if args.dry_run:
        _handle_mark_dry_run(args)
        return
    if args.out is None or args.ledger is None:
        args.report_usage_error("--out and --ledger are required without --dry-run")
    options = select_options(args, *_MARK_OPTIONS)
    with open_standard_streams(Path(args.corpus), Path(args.out)) as (corpus_path, output_path):
        marking = watershed.mark(corpus_path, args.key, output_path, args.ledger, **options)
    with redirect_stdout(sys.stderr if Path(args.out) == STANDARD_STREAM else sys.stdout):
        if args.json:
            print(json.dumps(vars(marking)))
        else:
            print_marking(marking)


def _configure_propose_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "corpus", metavar="CORPUS", help="the unmarked corpus, whose prose is sent to the model"
    )
    parser.add_argument("--openai", metavar="URL", required=True, help="an OpenAI-compatible API")
    parser.add_argument("--name", metavar="MODEL", required=True)
    parser.add_argument(
        "--glossary", metavar="FILE.yaml", help="a glossary whose content is kept and respected"
    )
    parser.add_argument("--out", metavar="FILE.yaml", required=True, help="the new glossary")
    _add_text_column_option(parser)
    add_flag(parser, "--quiet", "show no progress")
    parser.set_defaults(handler=_handle_propose)


def _handle_propose(args: argparse.Namespace) -> None:
    options = select_options(args, "openai", "name", "glossary", "text_column", "quiet")
    proposals = watershed.propose(args.corpus, args.out, **options)
    print(f"Proposed    {proposals.accepted:,} sites in {proposals.paragraphs:,} paragraphs")
    if proposals.rejections:
        counts = ", ".join(f"{count:,} {reason}" for reason, count in proposals.rejections.items())
        print(f"Refused     {counts}")


def _configure_detect_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpus", metavar="CORPUS", help=_CORPUS_HELP)
    add_list_option(parser, "--key", "FILE_OR_DIR", required=True)
    _add_text_column_option(parser)
    add_list_option(parser, "--ledger", "FILE", dest="ledgers", help="needed for a sealed substitution key")
    parser.add_argument("--glossary", metavar="FILE.yaml", help="the glossary that the text was marked with")
    add_flag(parser, "--json", "print one JSON object for each document and key")
    parser.set_defaults(handler=_handle_detect)


def _handle_detect(args: argparse.Namespace) -> None:
    from watershed.commands.detect import detect_in_batches
    from watershed.corpus.streams import open_standard_input
    from watershed.execution.progress import open_progress_bars

    # On a terminal, the bar would interleave with the results.
    with (
        open_standard_input(Path(args.corpus)) as corpus_path,
        open_progress_bars(quiet=sys.stdout.isatty()) as progress,
    ):
        bar_id = progress.add_task("detect", total=1)
        batches = detect_in_batches(
            corpus_path,
            args.key,
            report_progress=lambda fraction: progress.update(bar_id, completed=fraction),
            **select_options(args, "text_column", "ledgers", "glossary"),
        )
        for batch_index, batch in enumerate(batches):
            if args.json:
                sys.stdout.writelines(json.dumps(detection._asdict()) + "\n" for detection in batch)
                continue
            # The header waits for the first batch, so that an invalid input prints only the error.
            if batch_index == 0:
                print_detection_header()
            print_detections(batch)


def _add_text_column_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--text-column", metavar="NAME", help=f"default: {DEFAULT_TEXT_COLUMN}")
