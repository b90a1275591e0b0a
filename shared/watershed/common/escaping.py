"""Escapes untrusted text for a terminal or a spreadsheet."""

import re


def escape_unprintable(text: str) -> str:
    """Return `text` with unprintable characters escaped, so that it cannot move the cursor or add a line."""
    return text if text.isprintable() else repr(text)[1:-1]


def escape_csv_formula(text: str) -> str:
    """Return `text`, prefixed with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if re.match(r"\s*[=+@-]|[\t\r]", text) else text
