"""Lets a command read its corpus from standard input and write its release to standard output."""

import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from watershed.common.temporary import private_temporary_directory
from watershed.corpus.archives import CODECS, check_format, get_format_extension
from watershed.corpus.formats import READERS, feeds
from watershed.corpus.formats.source import MAX_ROW_CHARACTERS, Source
from watershed.corpus.prose import detect_markup
from watershed.errors import WatershedError

STANDARD_STREAM = Path("-")
_EXTENSIONS_BY_MARKUP = {"text": ".txt", "markdown": ".md", "html": ".html"}
_JSON_START = re.compile(r'(?:\[\s*+)?\{\s*+["}]')


@contextmanager
def open_standard_input(corpus: Path, extension: str = "") -> Iterator[Path]:
    """Yield `corpus`, or a private temporary file with the standard input if `corpus` is "-".

    If `extension` is empty, the format is detected: JSON, a feed, or one text, Markdown or HTML document.
    """
    if corpus != STANDARD_STREAM:
        yield corpus
        return
    if sys.stdin is None or sys.stdin.isatty():
        raise WatershedError("The corpus '-' is read from standard input. Pipe a document into the command.")
    with private_temporary_directory() as directory:
        path = directory / "stdin"
        with path.open("w+b") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
            if not file.tell():
                raise WatershedError(
                    "Standard input is empty. Pipe a document or JSON Lines into the command."
                )
            extension = extension or _detect_extension(Source("stdin", file, ()))
        yield path.rename(path.with_name(path.name + extension))


@contextmanager
def open_standard_streams(corpus: Path, output_path: Path) -> Iterator[tuple[Path, Path]]:
    """Yield the paths to use for `corpus` and `output_path`, either of which may be "-".

    Standard input has the format of `output_path`, if that has a known extension. If the block writes the
    output and raises no exception, the output is then copied to standard output.
    """
    with open_standard_input(corpus, _get_full_extension(output_path)) as corpus_path:
        if output_path != STANDARD_STREAM:
            yield corpus_path, output_path
            return
        if corpus_path.is_dir():
            raise WatershedError(
                f"--out cannot be '-' for the directory {corpus}. Pass a directory to --out."
            )
        check_format(corpus_path)
        with private_temporary_directory() as directory:
            release_path = directory / f"stdout{_get_full_extension(corpus_path)}"
            yield corpus_path, release_path
            if release_path.exists():
                sys.stdout.flush()
                with release_path.open("rb") as file:
                    shutil.copyfileobj(file, sys.stdout.buffer)
                sys.stdout.buffer.flush()


def _get_full_extension(path: Path) -> str:
    """Return the format and compression extensions of `path`, or "" if its format is unknown."""
    extension = get_format_extension(path.name)
    if extension not in READERS:
        return ""
    return extension + path.suffix.lower() if path.suffix.lower() in CODECS else extension


def _detect_extension(source: Source) -> str:
    if feeds.is_feed(source):
        return ".xml"
    text = source.read_prefix(MAX_ROW_CHARACTERS).decode("utf-8-sig", errors="replace").lstrip()
    # Malformed JSON must be refused, because editing it as text could corrupt it.
    if _JSON_START.match(text):
        return ".json"
    return _EXTENSIONS_BY_MARKUP[detect_markup(text)]
