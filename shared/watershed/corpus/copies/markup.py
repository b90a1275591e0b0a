"""Splits HTML, Markdown or plain text into its visible text and the texts that are embedded in its markup."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

import turbohtml

from watershed.corpus.mapped_text import Piece, PieceKind, split_escapes
from watershed.corpus.prose.annotation import find_line_offsets, normalize_newlines
from watershed.corpus.prose.elements import BLOCK_TAGS

Span = tuple[int, int]

CHARACTER_REFERENCE = re.compile(r"&#?\w{1,32};")
# Character references, Markdown escapes, and the escapes of string literals in source code.
_TEXT_ESCAPE = re.compile(r"&#?\w{1,32};|\\+(?:u[0-9a-fA-F]{4}|[nrt]|[^\w\s])?")
_MARKDOWN_ESCAPE = re.compile(r"&#?\w{1,32};|\\[^\w\s]")
_FRONT_MATTER = re.compile(r"(?s)\ufeff?(---|\+\+\+)[ \t\r]*\n.*?\n\1")
_MARKDOWN_MARKUP = re.compile(
    r"(?is)(?P<script_tag><script\b[^<>]*+>)(?P<script>.*?)(?:</script>|\Z)"
    r"|(?P<tag></?[a-z][^<>]*+>)|\]\([^()\s]*+\)"
)
_MARKDOWN_QUOTATION = re.compile(
    r"(?m)^ {0,3}>.*+(?:\n.*\S.*+)*+|^ {0,3}(```|~~~)(?s:.*?)(?:\n {0,3}\1|\Z)|`[^`\n]++`"
)
_TAG_NAME = re.compile(r"</?([^\s/>]*)")
_ATTRIBUTE_VALUE = re.compile(r"""=\s*+(?:"([^"]*+)"|'([^']*+)')""")
_VERBATIM_TAGS = ("blockquote", "q", "pre", "code")
_VERBATIM_ATTRIBUTE = re.compile(r"""(?i)translate\s*+=\s*+["']?no|notranslate|pull-?quote""")
_VOID_TAGS = ("img", "br", "hr", "meta", "link", "input")
_METADATA_TAGS = ("title", "noscript", "noframes", "iframe")
_SEPARATOR_TAGS = BLOCK_TAGS | {"td", "th", "title"}


class Embedding(Enum):
    """The part of the markup that contains an embedded text."""

    ATTRIBUTE = auto()
    # A script or a comment.
    CODE = auto()
    # The raw content of an element that is not rendered in the body.
    METADATA = auto()
    FRONT_MATTER = auto()


class _Token(NamedTuple):
    start: int
    end: int
    is_text: bool


@dataclass
class ParsedMarkup:
    """The parts of a source text. All spans are source offsets."""

    visible_pieces: list[Piece] = field(default_factory=list)
    # Block quotations, code, and elements that the owner exempts.
    verbatim_spans: list[Span] = field(default_factory=list)
    # Blocks inside a link, such as the summary of an article on an index page.
    teaser_spans: list[Span] = field(default_factory=list)
    embedded_spans: list[tuple[Embedding, int, int]] = field(default_factory=list)


def parse_markup(source: str, markup: str) -> ParsedMarkup:
    """Return the parts of `source`, which is written in `markup`."""
    parser = _Parser(source)
    if markup == "html":
        parser.parse_html()
    else:
        parser.parse_markdown()
    return parser.result


def decode_prose(text: str, markup: str) -> str:
    """Return the plain form of `text`, which is escaped for `markup`."""
    if markup == "text":
        return text
    pattern = CHARACTER_REFERENCE if markup == "html" else _MARKDOWN_ESCAPE
    return pattern.sub(lambda match: _decode_escape(match[0]), text)


def _decode_escape(escape: str) -> str:
    if escape.startswith("&"):
        return html.unescape(escape)
    code = escape.lstrip("\\")
    if code.startswith("u"):
        return chr(int(code[1:], 16))
    return {"n": "\n", "r": "\r", "t": "\t", "": "\\"}.get(code, code)


class _Parser:
    def __init__(self, source: str) -> None:
        self.result = ParsedMarkup()
        self._source = source
        self._open_counts: Counter[str] = Counter()
        self._previous_tag = ""
        # The outermost open verbatim element, and the count of open elements of its name outside it.
        self._verbatim_element: tuple[str, int] | None = None
        self._is_in_link = False
        self._is_in_teaser = False

    def parse_html(self) -> None:
        for start, end, is_text in self._tokenize_html():
            if not is_text:
                self._add_markup(start, end)
            elif self._previous_tag in ("script", "style"):
                self.result.embedded_spans.append((Embedding.CODE, start, end))
            elif self._previous_tag in _METADATA_TAGS:
                self.result.embedded_spans.append((Embedding.METADATA, start, end))
            else:
                self._add_text(CHARACTER_REFERENCE, start, end)

    def parse_markdown(self) -> None:
        front_matter = _FRONT_MATTER.match(self._source)
        start = front_matter.end() if front_matter else 0
        if start:
            self.result.embedded_spans.append((Embedding.FRONT_MATTER, 0, start))
        quotations = _MARKDOWN_QUOTATION.finditer(self._source, start)
        self.result.verbatim_spans += [match.span() for match in quotations]
        for match in _MARKDOWN_MARKUP.finditer(self._source, start):
            self._add_text(_TEXT_ESCAPE, start, match.start())
            start = match.end()
            if match["script_tag"]:
                self.result.embedded_spans.append((Embedding.CODE, *match.span("script")))
            elif match["tag"]:
                self._add_markup(*match.span())
        self._add_text(_TEXT_ESCAPE, start, len(self._source))

    def _tokenize_html(self) -> Iterator[_Token]:
        source = normalize_newlines(self._source)
        line_offsets = find_line_offsets(source)
        starts = [
            (line_offsets[token.line - 1] + token.col, token.type == turbohtml.TokenType.TEXT)
            for token in turbohtml.tokenize(source, capture_attributes=False)
        ]
        for (start, is_text), (end, _) in pairwise([*starts, (len(source), False)]):
            yield _Token(start, end, is_text)

    def _add_text(self, escape_pattern: re.Pattern[str], start: int, end: int) -> None:
        self.result.visible_pieces += split_escapes(self._source, escape_pattern, _decode_escape, start, end)
        if self._verbatim_element:
            self.result.verbatim_spans.append((start, end))
        elif self._is_in_teaser:
            self.result.teaser_spans.append((start, end))

    def _add_markup(self, start: int, end: int) -> None:
        self._previous_tag = ""
        match = _TAG_NAME.match(self._source, start, end)
        if not match or match[1].startswith(("!", "?")):
            self.result.embedded_spans.append((Embedding.CODE, start, end))
            return
        name = match[1].lower()
        if name in _SEPARATOR_TAGS:
            self.result.visible_pieces.append(Piece("\n\n", start, start, PieceKind.READ_ONLY))
        if match[0].startswith("</"):
            self._close_element(name)
        else:
            self._open_element(name, start, end)

    def _open_element(self, name: str, start: int, end: int) -> None:
        self._previous_tag = name
        for value in _ATTRIBUTE_VALUE.finditer(self._source, start, end):
            self.result.embedded_spans.append((Embedding.ATTRIBUTE, *value.span(value.lastindex or 0)))
        if name in _VOID_TAGS:
            return
        is_verbatim = name in _VERBATIM_TAGS or _VERBATIM_ATTRIBUTE.search(self._source, start, end)
        if is_verbatim and not self._verbatim_element:
            self._verbatim_element = (name, self._open_counts[name])
        self._open_counts[name] += 1
        if name == "a":
            self._is_in_link = self._source.find("href", start, end) >= 0
        self._is_in_teaser = self._is_in_link and (self._is_in_teaser or name in BLOCK_TAGS)

    def _close_element(self, name: str) -> None:
        self._open_counts[name] -= 1
        if self._verbatim_element == (name, self._open_counts[name]):
            self._verbatim_element = None
        if name == "a":
            self._is_in_link = False
            self._is_in_teaser = False
