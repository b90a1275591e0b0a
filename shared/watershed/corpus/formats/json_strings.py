"""Locates the string values in JSON text, which the `json` module parses without offsets."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from watershed.corpus.mapped_text import MappedText, split_escapes

_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*+:)?|[\[\]{}]')
_ESCAPE = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.")
# JSON-LD in a web page often has unescaped line breaks.
_decode_string = json.JSONDecoder(strict=False).decode


class JsonString(NamedTuple):
    """A string value, and its offsets without the quotation marks."""

    # The keys of the enclosing objects, joined by dots.
    path: str
    text: str
    start: int
    end: int
    # The offset of the list item that the string belongs to. See `iter_json_strings`.
    item_offset: int

    def map_text(self, source: str) -> MappedText:
        """Return the text, mapped to `source`. New text is escaped to ASCII if the old value is ASCII."""
        ensure_ascii = source[self.start : self.end].isascii()
        pieces = split_escapes(
            source, _ESCAPE, lambda escape: json.loads(f'"{escape}"'), self.start, self.end
        )
        return MappedText(pieces, lambda text, _: json.dumps(text, ensure_ascii=ensure_ascii)[1:-1])


class _Container(NamedTuple):
    path: str
    is_list: bool
    item_offset: int


def iter_json_strings(source: str, record_path: str = "") -> Iterator[JsonString]:
    """Yield the string values of the valid JSON `source`.

    A string belongs to the innermost enclosing list item whose path is a prefix of `record_path`.
    """
    record_path = record_path.casefold()
    stack = [_Container("", True, 0)]
    key = ""
    for token in _TOKEN.finditer(source):
        if token[0] in ("]", "}"):
            stack.pop()
            continue
        if token[2]:
            key = _decode_string(token[1])
            continue
        parent = stack[-1]
        path = parent.path if parent.is_list else f"{parent.path}{key}."
        if token[1]:
            yield JsonString(
                path[:-1], _decode_string(token[1]), token.start() + 1, token.end() - 1, parent.item_offset
            )
        else:
            is_item = parent.is_list and record_path.startswith(path.casefold())
            stack.append(_Container(path, token[0] == "[", token.start() if is_item else parent.item_offset))
