"""Parses annotated HTML, and collects the text of its blocks with their source offsets."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import turbohtml
from turbohtml import Element, Node, Text

from watershed.corpus.prose import elements
from watershed.corpus.prose.annotation import MARKER, normalize_newlines
from watershed.corpus.prose.located_text import WORD, LocatedText
from watershed.corpus.prose.templates import MaskedSource
from watershed.errors import WatershedError

# The parser flattens elements below a depth of 512, which would move text out of a quotation or a link.
MAX_DEPTH = 500
TRANSLATE_REASON = 'translate="no"'
SELECTOR_REASON_PREFIX = "selector "

_CHARACTER_REFERENCE = re.compile(r"&(?:#[0-9]+|#[xX][0-9a-fA-F]+|[A-Za-z][A-Za-z0-9]*);?")


@dataclass(frozen=True)
class Block:
    """The text between two block boundaries."""

    is_in_paragraph_element: bool
    content: LocatedText = field(default_factory=LocatedText)


@dataclass(frozen=True)
class _Context:
    """The state that a node inherits from its ancestors."""

    depth: int = 0
    exclusion_reason: str | None = None
    protection_reason: str | None = None
    is_translatable: bool = True
    is_in_paragraph_element: bool = False


def collect_blocks(
    annotated_html: str, source: MaskedSource, has_references: bool, exempt_selectors: Sequence[str]
) -> tuple[list[Block], Counter[str]]:
    """Return the blocks of `annotated_html`, and the count of words outside them for each reason.

    The markers refer to `source`, whose spans contain character references if `has_references` is true.
    """
    document = turbohtml.parse(annotated_html, positions=False, allow_declarative_shadow_roots=False)
    collector = _BlockCollector(source, has_references, _select_exempt_elements(document, exempt_selectors))
    if not collector.traverse_document(document):
        word_count = len(WORD.findall(MARKER.sub("", " ".join(document.strings))))
        return [], Counter({f"more than {MAX_DEPTH} nested elements": word_count})
    return collector.blocks, collector.skipped_words


def _select_exempt_elements(document: Node, selectors: Sequence[str]) -> dict[Element, str]:
    reasons: dict[Element, str] = {}
    for selector in selectors:
        try:
            selected_elements = document.select(selector)
        except turbohtml.SelectorSyntaxError as error:
            raise WatershedError(
                f"Cannot exempt elements: {error}. Use a CSS selector such as '.byline' or 'div#legal p'."
            ) from error
        for element in selected_elements:
            reasons.setdefault(element, SELECTOR_REASON_PREFIX + selector)
    return reasons


class _BlockCollector:
    def __init__(
        self, source: MaskedSource, has_references: bool, exempt_reasons: dict[Element, str]
    ) -> None:
        self.blocks: list[Block] = []
        self.skipped_words: Counter[str] = Counter()
        self._source_text = normalize_newlines(source.text)
        self._source_reasons = source.reasons
        self._has_references = has_references
        self._exempt_reasons = exempt_reasons
        self._is_block_open = False

    def traverse_document(self, document: Node) -> bool:
        """Visit the nodes of `document` in order. Return False if its depth exceeds `MAX_DEPTH`."""
        # None stands for the end of a block element.
        stack: list[tuple[Node | None, _Context]] = [(node, _Context()) for node in document.children]
        while stack:
            node, context = stack.pop()
            if node is None:
                self._is_block_open = False
            elif isinstance(node, Text):
                self._visit_text(node.text, context)
            elif isinstance(node, Element) and node.tag not in elements.UNRENDERED_TAGS:
                if context.depth >= MAX_DEPTH:
                    return False
                if node.tag in elements.BLOCK_TAGS:
                    self._is_block_open = False
                    stack.append((None, context))
                child_context = self._derive_context(node, context)
                stack += [(child, child_context) for child in reversed(list(node.children))]
        return True

    def _derive_context(self, element: Element, parent: _Context) -> _Context:
        return _Context(
            depth=parent.depth + 1,
            exclusion_reason=parent.exclusion_reason or elements.get_exclusion_reason(element),
            protection_reason=parent.protection_reason
            or self._exempt_reasons.get(element)
            or elements.get_protection_reason(element),
            is_translatable=elements.is_translatable(element, parent.is_translatable),
            is_in_paragraph_element=parent.is_in_paragraph_element or element.tag == "p",
        )

    def _visit_text(self, text: str, context: _Context) -> None:
        if context.exclusion_reason:
            self.skipped_words[context.exclusion_reason] += len(WORD.findall(MARKER.sub("", text)))
            return
        if not self._is_block_open:
            if text.isspace():
                return
            self.blocks.append(Block(context.is_in_paragraph_element))
            self._is_block_open = True
        content = self.blocks[-1].content
        reason = context.protection_reason if context.is_translatable else TRANSLATE_REASON
        if reason:
            content.append_protected(MARKER.sub("", text), reason)
            return
        prefix, *fields = MARKER.split(text)
        content.append_protected(prefix, "markup")
        for start, end, parsed_text in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
            decoded = self._decode_span(int(start), int(end))
            # The offsets are used only if the source at those offsets is what the parser produced.
            length = len(decoded.text) if parsed_text.startswith(decoded.text) else 0
            content.append_slice(decoded, 0, length)
            content.append_protected(parsed_text[length:], "markup")

    def _decode_span(self, start: int, end: int) -> LocatedText:
        decoded = LocatedText()
        references = (
            _CHARACTER_REFERENCE.finditer(self._source_text, start, end) if self._has_references else ()
        )
        for reference in references:
            characters = turbohtml.unescape(reference[0])
            if characters == reference[0]:
                continue
            self._append_literal(decoded, start, reference.start())
            start = reference.end()
            if len(characters) == 1:
                decoded.append_text(
                    characters, [reference.start()], [start], [self._source_reasons[start - 1]]
                )
            else:
                decoded.append_protected(characters, "markup")
        self._append_literal(decoded, start, end)
        return decoded

    def _append_literal(self, content: LocatedText, start: int, end: int) -> None:
        reasons = self._source_reasons[start:end]
        content.append_text(
            self._source_text[start:end], range(start, end), range(start + 1, end + 1), reasons
        )
