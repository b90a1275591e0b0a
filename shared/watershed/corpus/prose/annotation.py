"""Carries source offsets through the HTML parser, whose text nodes have none.

A marker with the source span is inserted before each run of text. Markers consist of Unicode noncharacters
and digits, so they do not affect tree construction.
"""

import re

# Replaces each character of a template tag or shortcode.
TAG_MASK = "\ufdd0"
MARKER = re.compile("\ufdd1([0-9]+),([0-9]+)\ufdd2")

# Matches the reserved noncharacters, references to them, and characters that a parser drops or rejects.
_RESERVED_CHARACTER = re.compile(
    r"[\0\ufdd0-\ufdd2\ud800-\udfff]|&(?=#(?:[xX]0*+(?i:fdd)[0-2]|0*+6497[6-8]))"
)


def format_marker(start: int, end: int) -> str:
    """Return the marker for the text at the source offsets `start` to `end`."""
    return f"\ufdd1{start},{end}\ufdd2"


def replace_reserved_characters(source: str) -> str:
    """Return `source` at the same length, with no byte order mark and no reserved characters."""
    if source.startswith("\ufeff"):
        source = " " + source[1:]
    return _RESERVED_CHARACTER.sub("\ufffd", source)


def normalize_newlines(source: str) -> str:
    """Return `source` at the same length, with no carriage returns."""
    return source.replace("\r\n", " \n").replace("\r", "\n")


def find_line_offsets(text: str) -> list[int]:
    """Return the start offset of each line of `text`, followed by `len(text) + 1`."""
    return [0, *(match.end() for match in re.finditer("\n", text)), len(text) + 1]
