"""Detects the markup of a text, and escapes text for insertion into it."""

import html
import re

_HTML_START = re.compile(r"[\s\ufeff]*<(?:[A-Za-z][\w:-]*(?:[\s>]|/>)|!|\?xml)")
_HTML_TAG = re.compile(
    r"(?i)</(?:p|div|h[1-6]|li|blockquote|table|figure|a|span|em|strong|b|i)>|<(?:p|br ?/?)>|<img\s|<!-- wp:"
)
_MARKDOWN_SYNTAX = re.compile(r"(?m)^(?:#{1,6} |```|~~~)|\]\((?:https?:|[/#.])|\*\*\w[^*\n]*+\*\*")
_MARKDOWN_SPECIAL_CHARACTER = re.compile(r"[\\`*_~|\[\]<>]|&(?=#?\w+;)")


def detect_markup(text: str) -> str:
    """Return "html", "markdown" or "text" for a `text` that has no file extension, such as a table cell."""
    if _HTML_START.match(text):
        return "html"
    # Markdown may contain HTML tags, so its syntax takes precedence over them.
    if _MARKDOWN_SYNTAX.search(text):
        return "markdown"
    return "html" if _HTML_TAG.search(text) else "text"


def encode_prose(text: str, markup: str) -> str:
    """Escape `text` for insertion into a paragraph of a document that is written in `markup`."""
    if markup == "html":
        return html.escape(text, quote=False)
    if markup == "markdown":
        return _MARKDOWN_SPECIAL_CHARACTER.sub(r"\\\g<0>", text)
    return text
