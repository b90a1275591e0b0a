"""Writes canary documents as JSONL, CSV or a directory of HTML pages, and never replaces a file."""

import csv
import html
import io
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from watershed.common.atomic_files import fsync_file, reserve_temporary_path
from watershed.errors import WatershedError

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
</head>
<body>
<article>
<h1>{title}</h1>
<p>{text}</p>
</article>
<footer>{notice}</footer>
</body>
</html>
"""


class CanaryDocument(NamedTuple):
    """A document to publish."""

    id: str
    title: str
    text: str
    notice: str = "This is fiction. The names and details in it are invented."


def check_output_path(path: Path) -> None:
    """Raise `WatershedError` unless `path` names a JSONL file, a CSV file or a directory."""
    if path.suffix.lower() not in ("", ".jsonl", ".csv") and not path.is_dir():
        raise WatershedError(
            f"--out must end in .jsonl or .csv, or have no extension for a directory of pages, got {path}."
        )
    if not path.suffix and path.is_file():
        raise _make_exists_error(path)


def render_files(path: Path, documents: Sequence[CanaryDocument]) -> dict[Path, bytes]:
    """Return the content of each file that holds `documents` at `path`."""
    suffix = "" if path.is_dir() else path.suffix.lower()
    if suffix == ".jsonl":
        return {path: "".join(json.dumps(document._asdict()) + "\n" for document in documents).encode()}
    if suffix == ".csv":
        buffer = io.StringIO()
        csv.writer(buffer).writerows([CanaryDocument._fields, *documents])
        return {path: buffer.getvalue().encode()}
    return {path / f"{document.id}.html": _render_page(document) for document in documents}


def _render_page(document: CanaryDocument) -> bytes:
    fields = {name: html.escape(value, quote=False) for name, value in document._asdict().items()}
    return _PAGE.format(**fields).encode()


def check_no_conflict(files: dict[Path, bytes]) -> None:
    """Raise `WatershedError` if a path in `files` exists with other content."""
    for path, data in files.items():
        if os.path.lexists(path) and not _has_content(path, data):
            raise _make_exists_error(path)


def create_files(files: dict[Path, bytes]) -> None:
    """Atomically create each of `files` that does not exist."""
    for path, data in files.items():
        if _has_content(path, data):
            continue
        with reserve_temporary_path(path) as temporary_path:
            temporary_path.write_bytes(data)
            fsync_file(temporary_path)
            try:
                os.link(temporary_path, path)
            except FileExistsError:
                raise _make_exists_error(path) from None


def _has_content(path: Path, data: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data


def _make_exists_error(path: Path) -> WatershedError:
    return WatershedError(
        f"{path} exists with other content, and is never replaced. Pass a new path to --out."
    )
