"""Extracts a document's prose: masks templates, parses the markup, splits paragraphs and protects spans."""

import re
from collections.abc import Iterable, Iterator, Sequence

from watershed.corpus.prose.annotation import replace_reserved_characters
from watershed.corpus.prose.html_source import annotate_html
from watershed.corpus.prose.lines import split_at_blank_lines, split_plain_text
from watershed.corpus.prose.located_text import WORD, LocatedText, Span
from watershed.corpus.prose.markdown_source import annotate_markdown
from watershed.corpus.prose.paragraph import Prose
from watershed.corpus.prose.quotations import find_quotations
from watershed.corpus.prose.templates import mask_templates
from watershed.corpus.prose.tree import SELECTOR_REASON_PREFIX, TRANSLATE_REASON, Block, collect_blocks
from watershed.errors import WatershedError

MAX_SOURCE_CHARACTERS = 20_000_000

_MARKUPS = ("html", "markdown", "text")
_PROTECTED_PATTERNS = {
    "URL or e-mail address": re.compile(r"(?<!\S)(?=\S*?(?:://|@\w|\w\.[a-z]{2}))\S+"),
    "code": re.compile(r"(?<!\S)(?=\S*?(?:[_\\=<>{}`|\ufffd]|\w\(\)|#\w|(?<!\w)(?:/|--)\w))\S+"),
    "square brackets": re.compile(r"\[[^\[\]]*+\]"),
}
# A paragraph is not body prose if each of its words is protected for a reason with one of these prefixes.
_NON_BODY_REASONS = (
    "heading",
    "code",
    "math",
    "markup",
    "shortcode",
    "template block",
    TRANSLATE_REASON,
    SELECTOR_REASON_PREFIX,
)


def extract_prose(source: str, markup: str, exempt_selectors: Sequence[str] = ()) -> Prose:
    """Return the body prose of `source`, which is written in `markup`: "html", "markdown" or "text".

    Plain text is parsed as Markdown, so that code and block quotations in it are excluded. Elements that
    match a CSS selector in `exempt_selectors` are not editable.
    """
    if markup not in _MARKUPS:
        raise WatershedError(f"`markup` must be 'html', 'markdown' or 'text', got {markup!r}.")
    if len(source) > MAX_SOURCE_CHARACTERS:
        raise WatershedError(
            f"A document has {len(source):,} characters, and the limit is {MAX_SOURCE_CHARACTERS:,}. "
            "Split it into smaller documents."
        )
    masked_source = mask_templates(replace_reserved_characters(source), markup)
    is_html = markup == "html"
    if is_html:
        annotated_html = annotate_html(masked_source.text)
    else:
        annotated_html = annotate_markdown(masked_source.text, masked_source.skipped_words)
    blocks, skipped_words = collect_blocks(annotated_html, masked_source, is_html, exempt_selectors)
    skipped_words.update(masked_source.skipped_words)
    candidates = list(_split_paragraphs(blocks, markup))
    for index, start, end in find_quotations([candidate.text for candidate in candidates]):
        candidates[index].protect_span(start, end, "quotation")
    paragraphs = []
    for candidate in candidates:
        for reason, pattern in _PROTECTED_PATTERNS.items():
            for match in pattern.finditer(candidate.text):
                candidate.protect_span(*match.span(), reason)
        word_reasons = [candidate.reasons[word.start()] for word in WORD.finditer(candidate.text)]
        skipped_words.update(filter(None, word_reasons))
        if any(reason is None or not reason.startswith(_NON_BODY_REASONS) for reason in word_reasons):
            paragraphs.append(candidate.build_paragraph())
    return Prose(paragraphs, +skipped_words)


def _split_paragraphs(blocks: list[Block], markup: str) -> Iterator[LocatedText]:
    for block in blocks:
        spans: Iterable[Span] = [(0, len(block.content.text))]
        if markup == "text":
            spans = split_plain_text(block.content, is_last_block=block is blocks[-1])
        elif markup == "html" and not block.is_in_paragraph_element:
            spans = split_at_blank_lines(block.content)
        for start, end in spans:
            yield block.content.normalize_span(start, end)
