"""Decodes the fields of a record into views: plain texts that map an edit back through every encoding."""

import html
import json
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import NoReturn

from watershed.corpus.copies.markup import CHARACTER_REFERENCE, Embedding, ParsedMarkup, Span, parse_markup
from watershed.corpus.edits import Replacement
from watershed.corpus.formats.json_strings import iter_json_strings
from watershed.corpus.formats.records import Field
from watershed.corpus.mapped_text import MappedText, Piece, UnmappableEditError, split_escapes
from watershed.corpus.prose import detect_markup, encode_prose
from watershed.corpus.prose.quotations import find_quotations

# Converts a replacement of a decoded text to replacements of fields, or raises `UnmappableEditError`.
Locator = Callable[[Replacement], list[tuple[Field, Replacement]]]

# A shorter text cannot contain the five words that identify a copy.
_MIN_CHARACTERS = 9
_MAX_NESTING_DEPTH = 8
# Rich-text editors (Lexical, ProseMirror, Mobiledoc, Quill) split a sentence over values with these keys.
_FRAGMENT_KEYS = ("text", "sections", "insert")
# Each string in this format is preceded by its length.
_PHP_SERIALIZATION = re.compile(r'[aOs]:\d+:["{]')
# The quotation marks that delimit a YAML or TOML value.
_VALUE_DELIMITER = re.compile(r"""(?m)(?<=[:=] )["']|["'](?=\r?$)""")
_YAML_SPECIAL_CHARACTER = re.compile(r"""["'\\:#\n]""")
_YAML_ESCAPE = re.compile(r"""\\["\\]|''""")
_BLANK_LINE = re.compile(r"\n[^\S\n]*+\n")
_ELLIPSIS = re.compile(r"\u2026|\.\.\.")
_MAX_TEASER_CHARACTERS = 600


class SpanSet:
    """The union of `spans`."""

    def __init__(self, spans: Iterable[Span] = ()) -> None:
        sorted_spans = sorted(spans)
        self._starts = [start for start, _ in sorted_spans]
        self._max_ends = list(accumulate((end for _, end in sorted_spans), max))

    def __bool__(self) -> bool:
        return bool(self._starts)

    def overlaps_span(self, start: int, end: int) -> bool:
        """Return whether a span starts before `end` and ends after `start`."""
        index = bisect_right(self._starts, end - 1)
        return index > 0 and self._max_ends[index - 1] > start


@dataclass(frozen=True)
class _Layer:
    """A text that may still contain markup or JSON."""

    name: str
    text: str
    locate: Locator
    markup: str | None = None
    depth: int = 0

    def decode(self, name: str, mapped_text: MappedText, markup: str | None = None) -> "_Layer":
        """Return the layer of `mapped_text`, whose source is this layer's text."""

        def locate_replacement(replacement: Replacement) -> list[tuple[Field, Replacement]]:
            return [
                edit for outer in mapped_text.map_replacements([replacement]) for edit in self.locate(outer)
            ]

        return _Layer(name, mapped_text.text, locate_replacement, markup, self.depth + 1)


@dataclass
class View:
    """The visible text of a field, or of a text that is embedded in one."""

    name: str
    mapped_text: MappedText
    locate: Locator
    parsed_markup: ParsedMarkup = field(default_factory=ParsedMarkup)
    # The document, if this is its visible text.
    document: Field | None = None

    @property
    def text(self) -> str:
        """The text, without markup or escapes."""
        return self.mapped_text.text

    def convert_span(self, start: int, end: int) -> Span:
        """Return the span of `text` that corresponds to a span of its source."""
        view_start = self.mapped_text.find_offset(start)
        return view_start, self.mapped_text.find_offset(end, is_end=True) if end > start else view_start

    @cached_property
    def quoted_spans(self) -> SpanSet:
        """The spans whose wording must not change: quotations, code and exempt elements."""
        starts = [0, *(match.end() for match in _BLANK_LINE.finditer(self.text))]
        paragraphs = [self.text[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
        quotations = find_quotations([re.sub(r"\s", " ", paragraph) for paragraph in paragraphs])
        spans = [(starts[index] + start, starts[index] + end) for index, start, end in quotations]
        return SpanSet([*spans, *(self.convert_span(*span) for span in self.parsed_markup.verbatim_spans)])

    @cached_property
    def teaser_spans(self) -> SpanSet:
        """The spans that may summarize another document: linked blocks, and sentences that are truncated."""
        spans = [self.convert_span(*span) for span in self.parsed_markup.teaser_spans]
        for ellipsis in _ELLIPSIS.finditer(self.text):
            end = ellipsis.start()
            min_start = max(end - _MAX_TEASER_CHARACTERS, 0)
            line_start = max(min_start, self.text.rfind("\n", min_start, end))
            # After a colon, it may be a correction or a quotation that has no quotation marks.
            if ": " not in self.text[line_start:end]:
                spans.append(
                    (max(min_start, *(self.text.rfind(mark, min_start, end) for mark in ".!?\n")), end)
                )
        return SpanSet(spans)


def make_document_view(document: Field) -> View:
    """Return the view of the visible text of `document`."""
    return _make_view(_make_field_layer(document), document)


def iter_views(fields: Sequence[Field]) -> Iterator[View]:
    """Yield the views of `fields`, and of all texts that are embedded in them."""
    for document in fields:
        if document.is_document:
            layer = _make_field_layer(document)
            view = _make_view(layer, document)
            yield view
            yield from _iter_embedded_views(layer, view)
    yield from _expand_layers(_make_field_layer(other) for other in fields if not other.is_document)


def _make_field_layer(source_field: Field) -> _Layer:
    def locate_replacement(replacement: Replacement) -> list[tuple[Field, Replacement]]:
        if not source_field.is_editable:
            raise UnmappableEditError("this file or field cannot be edited")
        return [(source_field, replacement)]

    return _Layer(source_field.name, source_field.text, locate_replacement, source_field.markup)


def _refuse_edit(_: Replacement) -> NoReturn:
    raise UnmappableEditError("it is in code or serialized data")


def _expand_layers(layers: Iterable[_Layer]) -> Iterator[View]:
    """Yield the views of `layers`. The fragments of a rich text are joined into one view."""
    fragments = defaultdict(list)
    for layer in layers:
        key = layer.name.rpartition(".")[2]
        if key in _FRAGMENT_KEYS and "." in layer.name and not _is_json(layer.text):
            fragments[key].append(layer)
        else:
            yield from _expand_layer(layer)
    for group in fragments.values():
        yield from _expand_layer(_join_layers(group))


def _join_layers(layers: Sequence[_Layer]) -> _Layer:
    # A fragment that ends a sentence may also end its paragraph, and with it any open quotation.
    texts = [layer.text + ("\n\n" if layer.text.endswith((".", "!", "?")) else " ") for layer in layers]
    offsets = [0, *accumulate(map(len, texts))]

    def locate_replacement(replacement: Replacement) -> list[tuple[Field, Replacement]]:
        index = bisect_right(offsets, replacement.start) - 1
        start, end = replacement.start - offsets[index], replacement.end - offsets[index]
        if end > len(layers[index].text):
            raise UnmappableEditError("the edited words are split over several values")
        return layers[index].locate(Replacement(start, end, replacement.text))

    return replace(layers[0], text="".join(texts), locate=locate_replacement)


def _is_json(text: str) -> bool:
    if not text.lstrip().startswith(("{", "[")):
        return False
    try:
        json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return False
    return True


def _expand_layer(layer: _Layer) -> Iterator[View]:
    if len(layer.text) < _MIN_CHARACTERS or len(layer.text.split(maxsplit=1)) < 2:
        return
    if layer.depth > _MAX_NESTING_DEPTH or _PHP_SERIALIZATION.match(layer.text):
        yield _make_view(replace(layer, locate=_refuse_edit, markup="text"))
    elif _is_json(layer.text):
        yield from _expand_layers(
            layer.decode(f"{layer.name}.{string.path}", string.map_text(layer.text))
            for string in iter_json_strings(layer.text)
        )
    else:
        view = _make_view(layer)
        yield view
        yield from _iter_embedded_views(layer, view)


def _make_view(layer: _Layer, document: Field | None = None) -> View:
    markup = layer.markup or detect_markup(layer.text)
    parsed_markup = parse_markup(layer.text, markup)
    mapped_text = MappedText(parsed_markup.visible_pieces, lambda text, _: encode_prose(text, markup))
    return View(
        layer.name, mapped_text, layer.decode(layer.name, mapped_text).locate, parsed_markup, document
    )


def _iter_embedded_views(layer: _Layer, view: View) -> Iterator[View]:
    for embedding, start, end in view.parsed_markup.embedded_spans:
        if end - start < _MIN_CHARACTERS:
            continue
        name = f"{layer.name} ({embedding.name.lower().replace('_', ' ')})".lstrip()
        if embedding is Embedding.ATTRIBUTE:
            pieces = split_escapes(layer.text, CHARACTER_REFERENCE, html.unescape, start, end)
            yield from _expand_layer(
                layer.decode(name, MappedText(pieces, lambda text, _: html.escape(text)))
            )
        elif embedding is Embedding.FRONT_MATTER:
            source = _VALUE_DELIMITER.sub("\n", layer.text[:end])
            pieces = split_escapes(source, _YAML_ESCAPE, lambda escape: escape[-1], start, end)
            mapped_text = MappedText(pieces, _encode_front_matter)
            yield View(name, mapped_text, layer.decode(name, mapped_text).locate)
        else:
            yield from _expand_layer(_decode_raw_text(layer, name, embedding, start, end))


def _decode_raw_text(layer: _Layer, name: str, embedding: Embedding, start: int, end: int) -> _Layer:
    """Return the layer of an element's raw text or of a comment. Code is editable only if it is JSON."""
    text = layer.text[start:end]
    if embedding is Embedding.METADATA:
        return layer.decode(name, MappedText([Piece(text, start, end)]), "html")
    # JSON may be assigned to a variable, or be the attributes of a WordPress block in a comment.
    json_start = text.find("{")
    json_end = text.rfind("}") + 1
    if _is_json(text):
        json_start, json_end = 0, len(text)
    is_mostly_json = len(text[:json_start].split()) + len(text[json_end:].split()) < 5
    if json_start >= 0 and is_mostly_json and _is_json(text[json_start:json_end]):
        piece = Piece(text[json_start:json_end], start + json_start, start + json_end)
        return layer.decode(name, MappedText([piece]))
    return _Layer(name, text, _refuse_edit, "text", layer.depth + 1)


def _encode_front_matter(text: str, _: Piece) -> str:
    if _YAML_SPECIAL_CHARACTER.search(text):
        raise UnmappableEditError("the new words would need escaping")
    return text
