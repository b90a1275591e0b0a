"""Masks the syntax that a site generator processes before HTML or Markdown, without changing any offset.

That is front matter, Liquid, Jinja and Hugo tags, WordPress shortcodes, TeX math and Markdown extensions.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from watershed.corpus.prose.annotation import TAG_MASK
from watershed.corpus.prose.located_text import WORD

_FRONT_MATTER = re.compile(r"(?s)\A ?(---|\+\+\+)[ \t\r]*+\n.*?\n(?:\1|\.\.\.)(?![^\s])")
# No alternative scans past the next opening delimiter, so matching takes linear time.
_TAG = re.compile(
    r"\{%[-+]?\s*+(?P<liquid>\w*+)(?:[^{%]|\{(?!%)|%(?!\}))*+%\}"
    r"|\{\{[<%]\s*+(?P<hugo>/?\s*+[\w./-]*+)(?:[^{}]|\{(?!\{)|\}(?!\}))*+\}\}"
    r"|\{\{(?:[^{}`\n]|\n(?![ \t\r]*+\n))*+\}\}"
    r"|\{#\s(?:[^{#]|\{(?!#)|#(?!\}))*+#\}"
    r"|\[(?P<shortcode>/?[A-Za-z][\w-]*+)(?P<attributes>[\s/=][^\[\]]*+)?\](?!\()"
)
# The content of these paired tags is body prose: control flow, and the containers of page builders.
_CONTAINER_NAME = re.compile(
    r"if|unless|case|for|block|with|autoescape|dropcap|row|columns?|section|(?:one|two|three)_\w+"
    r"|vc_(?:section|row|column)\w*|et_pb_(?:section|row|column|text)\w*|fusion_(?:builder_\w+|text)"
)
# Math contains no blank line and no end tag, so a "$" in one script is not paired with a "$" in the next.
_NOT_MATH_END = r"(?!</|\n[ \t\r]*+\n)"
_MATH = re.compile(
    rf"\$\$(?:{_NOT_MATH_END}[^$]|\$(?!\$))*+\$\$"
    rf"|\$(?![\s$])(?:{_NOT_MATH_END}[^$])++(?<!\s)\$(?!\d)"
    rf"|\\\((?:{_NOT_MATH_END}[^\\]|\\(?![()]))*+\\\)"
    rf"|\\\[(?:{_NOT_MATH_END}[^\\]|\\(?![\[\]]))*+\\\]"
    r"|\\begin\{(?:[^\\]|\\(?!begin\{|end\{))*+\\end\{"
)
_BULLET = re.compile(r"(?m)^([ \t]*+)\u2022(?=[ \t])")
# Matches a task list's checkbox, a footnote's label, and the delimiter line of an admonition.
_MARKDOWN_EXTENSION = re.compile(r"(?m)\[(?<=[-*+.)] \[)[ xX]\](?= )|^\[\^[^\s\]]++\]:|^(?::::|!!! )[^\r\n]*")
_LINE_END = re.compile(r"[ \t]*+(?:[\r\n]|\Z)")


@dataclass(frozen=True)
class MaskedSource:
    """A source with its template syntax masked."""

    text: str
    # For each character of `text`, the reason why it is protected, or None.
    reasons: list[str | None]
    # The words that were removed from `text`.
    skipped_words: Counter[str]


@dataclass(frozen=True, order=True)
class _Region:
    start: int
    end: int
    reason: str


def mask_templates(source: str, markup: str) -> MaskedSource:
    """Mask the tags of `source`, blank its front matter and template blocks, and protect its math."""
    skipped_words: Counter[str] = Counter()
    front_matter = _FRONT_MATTER.match(source)
    if front_matter:
        source = _blank_regions(source, [_Region(0, front_matter.end(), "front matter")], skipped_words)
    tags = list(_TAG.finditer(source))
    blocks = []
    paired_offsets = set()
    for opening_tag, closing_tag, name in _pair_tags(tags):
        paired_offsets.add(opening_tag.start())
        if not _CONTAINER_NAME.fullmatch(name):
            reason = "shortcode" if opening_tag["liquid"] is None else "template block"
            blocks.append(_Region(opening_tag.start(), closing_tag.end(), reason))
    masked_tags = [tag for tag in tags if tag.start() in paired_offsets or not _is_bracketed_prose(tag)]
    text = _mask_matches(source, masked_tags)
    # The content of a block is not parsed, because it may be code with unbalanced markup.
    text = _blank_regions(text, [block for block in blocks if _is_line_aligned(text, block)], skipped_words)
    if markup != "html":
        text = _mask_matches(_BULLET.sub(r"\1-", text), list(_MARKDOWN_EXTENSION.finditer(text)))
    math_regions = [_Region(*match.span(), "math") for match in _MATH.finditer(text)]
    reasons: list[str | None] = [None] * len(text)
    for region in _remove_overlaps(blocks + math_regions):
        reasons[region.start : region.end] = [region.reason] * (region.end - region.start)
    return MaskedSource(text, reasons, skipped_words)


def _pair_tags(tags: list[re.Match[str]]) -> Iterator[tuple[re.Match[str], re.Match[str], str]]:
    """Yield the opening tag, the closing tag and the name of each pair in `tags`."""
    open_tags: defaultdict[tuple[str, str], list[re.Match[str]]] = defaultdict(list)
    for tag in tags:
        for syntax, closing_prefix in (("liquid", "end"), ("hugo", "/"), ("shortcode", "/")):
            if not tag[syntax]:
                continue
            name = tag[syntax].removeprefix(closing_prefix).strip().lower()
            stack = open_tags[syntax, name]
            if not tag[syntax].startswith(closing_prefix):
                stack.append(tag)
            elif stack:
                yield stack.pop(), tag, name


def _is_bracketed_prose(tag: re.Match[str]) -> bool:
    """Return whether the unpaired `tag` is text such as "[sic]", which a reader sees."""
    if tag["shortcode"] is None:
        return False
    has_attributes = "=" in tag[0].partition("<")[0]
    return not (has_attributes or "_" in tag["shortcode"] or tag[0].startswith("[/") or tag[0].endswith("/]"))


def _is_line_aligned(text: str, region: _Region) -> bool:
    starts_line = region.start == 0 or text[region.start - 1] in "\r\n"
    return starts_line and _LINE_END.match(text, region.end) is not None


def _remove_overlaps(regions: list[_Region]) -> Iterator[_Region]:
    """Yield sorted, disjoint regions that cover the same characters as `regions`."""
    covered_offset = 0
    for region in sorted(regions):
        if region.end > covered_offset:
            yield _Region(max(region.start, covered_offset), region.end, region.reason)
            covered_offset = region.end


def _mask_matches(text: str, matches: list[re.Match[str]]) -> str:
    parts = []
    copied_offset = 0
    for match in matches:
        parts += [text[copied_offset : match.start()], TAG_MASK * len(match[0])]
        copied_offset = match.end()
    return "".join([*parts, text[copied_offset:]])


def _blank_regions(text: str, regions: list[_Region], skipped_words: Counter[str]) -> str:
    """Replace `regions` of `text` with spaces, and add their words to `skipped_words`."""
    parts = []
    copied_offset = 0
    for region in _remove_overlaps(regions):
        skipped_words[region.reason] += len(WORD.findall(text, region.start, region.end))
        parts += [text[copied_offset : region.start], " " * (region.end - region.start)]
        copied_offset = region.end
    return "".join([*parts, text[copied_offset:]])
