"""Defines the command-line options that specify a suspect."""

import argparse

from watershed.cli.arguments import add_flag
from watershed.common.defaults import DEFAULT_CONCURRENCY, DEFAULT_KEY_VARIABLE, DEFAULT_TIMEOUT_SECONDS

SUSPECT_OPTIONS = (
    "model",
    "tgi",
    "openai",
    "anthropic",
    "responses",
    "name",
    "adapter",
    "chat",
    "concurrency",
    "timeout",
    "requests_per_minute",
    "api_key_variable",
    "api_key_header",
    "headers",
    "extra_body",
)


def add_suspect_options(parser: argparse.ArgumentParser) -> None:
    """Add the options in `SUSPECT_OPTIONS`, and --export-prompts, to `parser`."""
    group = parser.add_argument_group("the suspect")
    source_group = group.add_mutually_exclusive_group()
    source_group.add_argument("--model", help="a model or adapter, as a Hub id or a directory")
    source_group.add_argument("--tgi", metavar="URL", help="a Text Generation Inference server")
    source_group.add_argument("--openai", metavar="URL", help="an OpenAI-compatible API")
    source_group.add_argument("--anthropic", metavar="URL", help="Anthropic's Messages API")
    source_group.add_argument(
        "--responses", metavar="FILE", help="a table with the columns prompt and response"
    )
    source_group.add_argument(
        "--export-prompts", metavar="FILE", help="only write the prompts, to send them manually"
    )
    group.add_argument("--name", help="the model's name, with --openai, --anthropic or --responses")
    group.add_argument("--adapter", help="the adapter's id, with --tgi")
    add_flag(group, "--chat", "send chat messages, even if the model can complete text")
    group.add_argument("--concurrency", metavar="N", type=int, help=f"default: {DEFAULT_CONCURRENCY}")
    group.add_argument(
        "--timeout", metavar="SECONDS", type=float, help=f"per attempt; default: {DEFAULT_TIMEOUT_SECONDS}"
    )
    group.add_argument("--requests-per-minute", metavar="N", type=float, help="default: no limit")
    group.add_argument("--api-key-variable", metavar="NAME", help=f"default: {DEFAULT_KEY_VARIABLE}")
    group.add_argument("--api-key-header", metavar="NAME", help="the header for the key; default: the API's")
    group.add_argument(
        "--header", dest="headers", metavar="NAME:VALUE", action="append", help="add a header to each request"
    )
    group.add_argument("--extra-body", metavar="JSON", help="add these fields to each request")
