"""Extracts the body prose of HTML, Markdown and plain text, with the source offsets of its editable spans."""

from watershed.corpus.prose.extraction import extract_prose
from watershed.corpus.prose.markup import detect_markup, encode_prose
from watershed.corpus.prose.paragraph import Paragraph, Prose

__all__ = ["Paragraph", "Prose", "detect_markup", "encode_prose", "extract_prose"]
