"""Renders Markdown as HTML with offset markers, so that one tree traversal serves every markup."""

import html
import re
from bisect import bisect_right
from collections import Counter
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from watershed.corpus.prose.annotation import find_line_offsets, format_marker, normalize_newlines
from watershed.corpus.prose.located_text import WORD

# The inline parser takes time proportional to a block's length for each "<" and "&" in it.
MAX_BLOCK_TAGS_AND_REFERENCES = 1000

_LITERAL_TOKEN_TYPE = "literal_text"
# Matches text that has no inline syntax, including soft line breaks.
_LITERAL_TEXT = re.compile(
    r"(?:[^\n \\`*_~\[\]<&!]++| ++(?!\n)|(?<! ) ?\n[ \t]*+|!(?!\[)|&(?!#?\w++;))++",
)


def _tokenize_literal_text(state: StateInline, silent: bool) -> bool:
    """An inline rule that emits literal text as a token with its span in the inline content."""
    match = _LITERAL_TEXT.match(state.src, state.pos, state.posMax)
    if match is None:
        return False
    if not silent:
        token = state.push(_LITERAL_TOKEN_TYPE, "", 0)
        token.content = match[0]
        token.meta["span"] = match.span()
    state.pos = match.end()
    return True


def _remove_oversized_blocks(state: StateCore) -> None:
    """A core rule that empties each block over `MAX_BLOCK_TAGS_AND_REFERENCES`, and counts its words."""
    for token in state.tokens:
        count = token.content.count("<") + token.content.count("&")
        if token.type == "inline" and count > MAX_BLOCK_TAGS_AND_REFERENCES:
            reason = f"more than {MAX_BLOCK_TAGS_AND_REFERENCES:,} tags and entities in a paragraph"
            state.env["skipped_words"][reason] += len(WORD.findall(token.content))
            token.content = ""


_PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_PARSER.inline.ruler.before("text", _LITERAL_TOKEN_TYPE, _tokenize_literal_text)
_PARSER.core.ruler.before("inline", "remove_oversized_blocks", _remove_oversized_blocks)


def annotate_markdown(source: str, skipped_words: Counter[str]) -> str:
    """Render the Markdown `source` as HTML, with a marker before each run of literal text in a paragraph.

    The words of blocks that are too large to parse are added to `skipped_words`.
    """
    normalized_source = normalize_newlines(source)
    line_offsets = find_line_offsets(normalized_source)
    tokens = _PARSER.parse(source, {"skipped_words": skipped_words})
    for parent, token in pairwise(tokens):
        if parent.type == "paragraph_open":
            _annotate_paragraph(token, normalized_source, line_offsets)
        for child in token.children or ():
            if child.type == _LITERAL_TOKEN_TYPE:
                child.type = "text"
    rendered: str = _PARSER.renderer.render(tokens, _PARSER.options, {})
    return rendered


def _annotate_paragraph(inline: Token, source: str, line_offsets: list[int]) -> None:
    """Convert each literal child of `inline` that matches its span of `source` to HTML with a marker."""
    if inline.map is None:
        return
    content_offsets = find_line_offsets(inline.content)
    # The parser removes only prefixes from a paragraph's lines, so their ends align with the source's.
    shifts = []
    for line_index, (start, end) in enumerate(pairwise(content_offsets), inline.map[0]):
        source_end = _find_content_end(source, line_offsets[line_index], line_offsets[line_index + 1])
        shifts.append(source_end - _find_content_end(inline.content, start, end))
    for child in inline.children or ():
        if child.type != _LITERAL_TOKEN_TYPE:
            continue
        start, end = (
            offset + shifts[bisect_right(content_offsets, offset) - 1] for offset in child.meta["span"]
        )
        if 0 <= start < end and source[start:end].split() == child.content.split():
            child.type = "html_inline"
            child.content = format_marker(start, end) + html.escape(source[start:end], quote=False)


def _find_content_end(text: str, line_start: int, line_end: int) -> int:
    return line_start + len(text[line_start:line_end].rstrip())
