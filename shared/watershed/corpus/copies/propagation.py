"""Decides which edit each copy receives, and collects the copies that cannot receive one."""

import logging
import re
import sqlite3
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter

from watershed.corpus.copies.index import Match, OccurrenceIndex, Words, make_occurrence
from watershed.corpus.copies.markup import decode_prose
from watershed.corpus.copies.views import SpanSet, View, iter_views, make_document_view
from watershed.corpus.edits import Replacement
from watershed.corpus.formats.records import Field, Record
from watershed.corpus.mapped_text import UnmappableEditError, trim_replacement
from watershed.errors import UnmarkedCopyError

_logger = logging.getLogger(__name__)

_MAX_LISTED_COPIES = 20
_EXCERPT_WORDS = 4
_MAX_EXCERPT_CHARACTERS = 120
# Publishing systems convert these characters to their typographic forms.
_ASCII_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")
# The name of a field with readers' comments, such as "wp:comment_content" or "comments.body".
_COMMENT_FIELD_NAME = re.compile(r"(?i)(?:^|[.:])comments?(?:_content|_text|_body)?(?:\.|$)")


@dataclass(frozen=True, kw_only=True)
class CopyPolicy:
    """Which copies that cannot be edited are published unchanged, with a warning. The others are errors."""

    # Those in a quotation, in code or in a reader's comment.
    keep_quoted: bool = False
    keep_all: bool = False


STRICT_COPY_POLICY = CopyPolicy()


class _QuotedCopyError(UnmappableEditError):
    """The copy is part of a wording that must not change."""


class _CopyList:
    """Counts copies, and keeps the descriptions of the first ones."""

    def __init__(self) -> None:
        self.count = 0
        self._descriptions: list[str] = []

    def add_copy(self, description: str) -> None:
        """Count the copy that has `description`."""
        self.count += 1
        if self.count <= _MAX_LISTED_COPIES:
            self._descriptions.append(description)

    def format_lines(self) -> str:
        """Return an indented line for each description, and one with the number of the other copies."""
        omitted_count = self.count - len(self._descriptions)
        lines = [*self._descriptions, *([f"and {omitted_count:,} more"] if omitted_count else [])]
        return "\n".join(f"  {line}" for line in lines)


class CopyEditor:
    """Gives copies the edits of the documents that they copy.

    `read_documents` yields the index and the record of every document, with its replacements set.
    `policy` applies to the copies that cannot be edited.
    """

    def __init__(
        self,
        database: sqlite3.Connection,
        read_documents: Callable[[], Iterable[tuple[int, Record]]],
        policy: CopyPolicy,
    ) -> None:
        self._policy = policy
        self._index = OccurrenceIndex(database)
        self._read_documents = read_documents
        self._has_edits = False
        self._has_unedited_occurrences = False
        self._blocking_copies = _CopyList()
        self._kept_copies = _CopyList()

    def add_edits(self, record_index: int, document: Field) -> None:
        """Index the replacements of `document`, which is in the record `record_index`."""
        view = make_document_view(document)
        words = Words(view.text)
        for source_start, source_end, text in document.replacements if words.keys else ():
            new_text = decode_prose(text, document.markup or "text")
            replacement = Replacement(*view.convert_span(source_start, source_end), new_text)
            start, end, new_text = trim_replacement(view.text, replacement)
            word_range = _find_word_range(words, start, end)
            is_quoted = view.quoted_spans.overlaps_span(*_get_span(words, word_range.start, word_range.stop))
            occurrence = make_occurrence(record_index, words, word_range, (start, end), new_text, is_quoted)
            self._index.add_occurrence(occurrence)
            self._has_edits = True

    def edit_copies(self, record_index: int, record: Record) -> None:
        """Add the replacements for the copies in `record` to its fields. All edits must have been added."""
        new_replacements = defaultdict(list)
        for view in iter_views(record.fields) if self._has_edits else ():
            if view.document and not view.teaser_spans:
                continue
            for field, replacement in self._edit_view(record_index, record, view):
                new_replacements[field].append(replacement)
        for field, replacements in new_replacements.items():
            field.replacements = _merge_replacements(field.replacements, replacements)

    def check_no_copies_remain(self) -> None:
        """Raise `UnmarkedCopyError` if a copy could not be edited, and the policy does not keep it."""
        if self._blocking_copies.count:
            raise UnmarkedCopyError(
                "Nothing was published, because the release would contain unmarked copies of edited text:\n"
                f"{self._blocking_copies.format_lines()}\n"
                "Remove these fields or files from the corpus and generate them from the release, or reject "
                "the edits in a review. To publish the copies in quotations, code and readers' comments "
                "unchanged, pass --keep-quoted-copies."
            )

    def log_kept_copies(self) -> None:
        """Log a warning that lists the copies that the policy has kept, if there are any."""
        if self._kept_copies.count:
            _logger.warning(
                "The release has unedited copies of edited text, which weaken the evidence:\n%s",
                self._kept_copies.format_lines(),
            )

    def _edit_view(
        self, record_index: int, record: Record, view: View
    ) -> Iterator[tuple[Field, Replacement]]:
        words = Words(view.text)
        if not self._has_unedited_occurrences:
            if not any(_select_eligible(view, words, self._index.find_matches(words, record_index))):
                return
            self._add_unedited_occurrences()
        matches = _select_eligible(view, words, self._index.find_matches(words, record_index))
        updated_lists = set()
        for best_matches in _select_best_matches(list(matches), view, words, record_index):
            try:
                yield from _apply_match(best_matches, view, words)
            except UnmappableEditError as error:
                # The visible text of a document is the caller's to edit, so a teaser never blocks a release.
                copy_list = self._get_copy_list(error)
                if copy_list not in updated_lists and not view.document:
                    copy_list.add_copy(f"{_describe_copy(record, view, words, best_matches[0])}: {error}")
                updated_lists.add(copy_list)

    def _get_copy_list(self, error: UnmappableEditError) -> _CopyList:
        is_kept = self._policy.keep_all or (self._policy.keep_quoted and isinstance(error, _QuotedCopyError))
        return self._kept_copies if is_kept else self._blocking_copies

    def _add_unedited_occurrences(self) -> None:
        """Index the spans that repeat edited text in a document and stay unchanged, as do their copies."""
        self._has_unedited_occurrences = True
        for record_index, record in self._read_documents():
            for document in (field for field in record.fields if field.is_document):
                view = make_document_view(document)
                words = Words(view.text)
                edited_spans = _get_edited_spans(view)
                matches = self._index.find_matches(words, record_index)
                for word_range in {range(match.first_index, match.end_index) for match in matches}:
                    span = _get_span(words, word_range.start, word_range.stop)
                    is_quoted = view.quoted_spans.overlaps_span(*span)
                    is_teaser = view.teaser_spans.overlaps_span(*span) and not is_quoted
                    if not is_teaser and not edited_spans.overlaps_span(*span):
                        occurrence = make_occurrence(record_index, words, word_range, span, None, is_quoted)
                        self._index.add_occurrence(occurrence)


def _describe_copy(record: Record, view: View, words: Words, match: Match) -> str:
    end_index = min(match.end_index + _EXCERPT_WORDS, len(words.keys))
    start, end = _get_span(words, max(match.first_index - _EXCERPT_WORDS, 0), end_index)
    excerpt = " ".join(view.text[start:end].split())[:_MAX_EXCERPT_CHARACTERS]
    location = f"{record.location}, {view.name}" if view.name else record.location
    return f"{location}: {excerpt!r}"


def _get_span(words: Words, first_index: int, end_index: int) -> tuple[int, int]:
    return words.starts[first_index], words.ends[end_index - 1]


def _find_word_range(words: Words, start: int, end: int) -> range:
    """Return the words that overlap the span from `start` to `end`, or else the nearest word."""
    word_range = range(bisect_right(words.ends, start), bisect_left(words.starts, end))
    if word_range:
        return word_range
    touches_next_word = word_range.start < len(words.keys) and words.starts[word_range.start] == end
    index = word_range.start if touches_next_word else max(word_range.start - 1, 0)
    return range(index, index + 1)


def _get_edited_spans(view: View) -> SpanSet:
    """Return the spans of the replacements of `view.document`. An insertion includes its neighbors."""
    spans = (
        (view.convert_span(start, end) for start, end, _ in view.document.replacements)
        if view.document
        else ()
    )
    return SpanSet((start, end) if start < end else (start - 1, end + 1) for start, end in spans)


def _select_eligible(view: View, words: Words, matches: Iterable[Match]) -> Iterator[Match]:
    """Yield the `matches` that may be edited. In a document's visible text, those are in teasers."""
    edited_spans = _get_edited_spans(view)
    for match in matches:
        span = _get_span(words, match.first_index, match.end_index)
        if not view.document or (
            view.teaser_spans.overlaps_span(*span) and not edited_spans.overlaps_span(*span)
        ):
            yield match


def _select_best_matches(
    matches: Sequence[Match], view: View, words: Words, record_index: int
) -> list[list[Match]]:
    """Return groups of overlapping `matches` that tie for the most likely source of their words."""

    def rank_match(match: Match) -> tuple[bool, int, bool]:
        is_quoted = view.quoted_spans.overlaps_span(*_get_span(words, match.first_index, match.end_index))
        occurrence = match.occurrence
        return occurrence.record_index == record_index, match.word_count, occurrence.is_quoted == is_quoted

    groups: list[list[Match]] = []
    groups_by_word: dict[int, list[Match]] = {}
    for match in sorted(matches, key=rank_match, reverse=True):
        indices = range(match.first_index, match.end_index)
        group = next((groups_by_word[index] for index in indices if index in groups_by_word), None)
        if group is None:
            groups.append([match])
            groups_by_word.update(dict.fromkeys(indices, groups[-1]))
        elif rank_match(group[0]) == rank_match(match):
            group.append(match)
    return groups


def _apply_match(matches: Sequence[Match], view: View, words: Words) -> list[tuple[Field, Replacement]]:
    """Return the field replacements for the equally likely `matches`, or raise `UnmappableEditError`."""
    edits = [match for match in matches if match.occurrence.new_text is not None]
    # A document may repeat an edited sentence unchanged, such as in a heading. Its edit has precedence.
    edited_records = {match.occurrence.record_index for match in edits}
    others = [match for match in matches if match.occurrence.record_index not in edited_records]
    replacements = {_make_replacement(match, view, words) for match in [*edits, *others]}
    if len(replacements) > 1:
        raise UnmappableEditError("it copies several documents, whose edits differ")
    replacement = replacements.pop()
    return view.locate(replacement) if replacement else []


def _make_replacement(match: Match, view: View, words: Words) -> Replacement | None:
    occurrence = match.occurrence
    if occurrence.new_text is None:
        return None
    start, end = _get_span(words, match.first_index, match.end_index)
    if not view.document and _COMMENT_FIELD_NAME.search(view.name):
        raise _QuotedCopyError("it is in a reader's comment")
    # If the edit itself appears to be quoted, the document's own parser has found that it is not.
    if view.quoted_spans.overlaps_span(start, end) and not occurrence.is_quoted:
        raise _QuotedCopyError("it is in a quotation or in code")
    start += occurrence.start_delta
    end += occurrence.end_delta
    if match.is_complete and 0 <= start <= end <= len(view.text):
        copied_text = _normalize_text(view.text[start:end])
        for convert_case in (str, str.lower, str.upper, str.title):
            if copied_text == _normalize_text(convert_case(occurrence.old_text)):
                return Replacement(start, end, convert_case(occurrence.new_text))
    raise UnmappableEditError("it differs from the document at the edit")


def _normalize_text(text: str) -> list[str]:
    """Return `text` split at whitespace, which is also detected at its ends."""
    return f"|{text}|".translate(_ASCII_PUNCTUATION).split()


def _merge_replacements(existing: Sequence[Replacement], added: Sequence[Replacement]) -> list[Replacement]:
    """Return `existing` and those of `added` that overlap none of them, sorted."""
    existing_spans = SpanSet(replacement[:2] for replacement in existing)
    additions = (replacement for replacement in added if not existing_spans.overlaps_span(*replacement[:2]))
    return sorted([*existing, *additions], key=itemgetter(0, 1))
