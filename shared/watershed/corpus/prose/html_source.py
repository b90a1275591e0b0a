"""Inserts offset markers into HTML."""

import re
from itertools import pairwise

import turbohtml

from watershed.corpus.prose.annotation import find_line_offsets, format_marker, normalize_newlines

# The tokenizer emits no token for `</>` or for an unterminated tag, so a text token's span may include them.
_TAG_START = re.compile(r"<[A-Za-z/]")


def annotate_html(source: str) -> str:
    """Return the HTML `source` with a marker before each text token that is not blank."""
    source = normalize_newlines(source)
    line_offsets = find_line_offsets(source)
    token_starts = [
        (line_offsets[token.line - 1] + token.col, token.type == turbohtml.TokenType.TEXT)
        for token in turbohtml.tokenize(source, capture_attributes=False)
    ]
    token_starts.append((len(source), False))
    parts = []
    copied_offset = 0
    for (start, is_text), (end, _) in pairwise(token_starts):
        if not is_text:
            continue
        tag = _TAG_START.search(source, start, end)
        text_end = tag.start() if tag else end
        if source[start:text_end].strip():
            parts += [source[copied_offset:start], format_marker(start, text_end)]
            copied_offset = start
    parts.append(source[copied_offset:])
    return "".join(parts)
