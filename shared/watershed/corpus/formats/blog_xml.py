"""Reads the XML files of the Blog Authorship Corpus. The format has no editor."""

import html
import re
from collections.abc import Iterator
from pathlib import PurePath

from watershed.corpus.columns import Row
from watershed.corpus.formats.source import Source
from watershed.errors import WatershedError

_POST_START = re.compile(r"(?i)<post>")
# A post whose end tag is missing ends at the next date, or at the end of the blog.
_POST_END = re.compile(r"(?i)</post>|<date>|</blog>")
_CHARACTER_REFERENCE = re.compile(r"&#?\w{1,32};")


def read_rows(source: Source) -> Iterator[Row]:
    """Yield a row for each post in `source`, with its `text` and the blogger's `id` from the file name.

    Many of these files are malformed or mix encodings, so an XML parser would reject them.
    """
    text = re.sub(r"\r\n?", "\n", source.read_bytes().decode("utf-8-sig", errors="replace"))
    if not re.search(r"(?i)<blog\b", text):
        raise WatershedError(
            f"{source.name} is not a WordPress export, an RSS or Atom feed, or a blog file: it has "
            "no <Blog> element. Convert other XML to JSON Lines."
        )
    blogger_id = PurePath(source.name).name.partition(".")[0]
    for post_number, fragment in enumerate(_POST_START.split(text)[1:], 1):
        post = _POST_END.split(fragment, maxsplit=1)[0]
        post = _CHARACTER_REFERENCE.sub(lambda match: html.unescape(match[0]), post)
        yield Row(source.name, post_number, ("id", "text"), (blogger_id, post.strip()))
