"""Defines the CLI command `serve-marker`."""

import argparse

from watershed.cli.arguments import AddParser, select_options
from watershed.common.defaults import (
    DEFAULT_DRAIN_SECONDS,
    DEFAULT_MARKER_HOST,
    DEFAULT_MARKER_PORT,
    DEFAULT_MAX_BODY_BYTES,
    DEFAULT_MAX_PENDING,
    DEFAULT_PRECISION,
    MARKER_TOKEN_VARIABLE,
)

_OPTIONS = (
    "glossary",
    "model",
    "precision",
    "host",
    "port",
    "token_file",
    "tls_directory",
    "max_body_bytes",
    "max_pending",
    "drain_seconds",
)


def add_commands(add_parser: AddParser) -> None:
    """Register `serve-marker` through `add_parser`."""
    parser = add_parser("serve-marker", help="mark single articles over HTTP, at publish time")
    parser.add_argument("--key", metavar="FILE", required=True, help="a substitution key")
    parser.add_argument("--ledger", metavar="FILE", required=True, help="created if missing; keep it private")
    parser.add_argument("--glossary", metavar="FILE.yaml", help="as for `mark`")
    parser.add_argument("--model", help="the model that gates; default: the key's model")
    parser.add_argument("--precision", help=f"as for `mark`; default: {DEFAULT_PRECISION}")
    parser.add_argument("--host", help=f"default: {DEFAULT_MARKER_HOST}")
    parser.add_argument("--port", type=int, help=f"default: {DEFAULT_MARKER_PORT}")
    parser.add_argument(
        "--token-file",
        metavar="FILE",
        help=f"the bearer token; default: the variable {MARKER_TOKEN_VARIABLE}",
    )
    parser.add_argument("--tls-directory", metavar="DIR", help="serve HTTPS with its tls.crt and tls.key")
    parser.add_argument("--max-body-bytes", metavar="N", type=int, help=f"default: {DEFAULT_MAX_BODY_BYTES}")
    parser.add_argument(
        "--max-pending", metavar="N", type=int, help=f"requests in progress; default: {DEFAULT_MAX_PENDING}"
    )
    parser.add_argument(
        "--drain-seconds",
        metavar="N",
        type=int,
        help=f"the timeout for pending requests after SIGTERM; default: {DEFAULT_DRAIN_SECONDS}",
    )
    parser.set_defaults(handler=_handle_serve_marker)


def _handle_serve_marker(args: argparse.Namespace) -> None:
    from watershed.commands.serve_marker import serve_marker

    serve_marker(args.key, args.ledger, **select_options(args, *_OPTIONS))
