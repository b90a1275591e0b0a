"""Builds the rows of a review file. Nothing in a row, nor the order of the rows, depends on a coin."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import NamedTuple

from watershed.ledger.database import Ledger
from watershed.ledger.documents import read_first_label
from watershed.ledger.passages import PassageRecord
from watershed.ledger.sites import require_site
from watershed.schemes.substitution import Substitution
from watershed.substitution.lexicon import load_lexicon

SITE_COLUMNS = ("id", "reject", "difference", "original", "alternative", "document", "risk")
REWRITE_COLUMNS = ("id", "reject", "original", "first", "second", "difference", "document", "risk")
# Without a prefix, a spreadsheet application would parse an id such as 12e34 as a number.
_ID_PREFIX = "id-"
# XML cannot represent most of these.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\ufffe\uffff]")
# The limit of a spreadsheet's cell.
_MAX_CELL_CHARACTERS = 32_000


class _Row(NamedTuple):
    # Rows are sorted by this, in descending order.
    risk: tuple[float, ...]
    cells: dict[str, str]


def parse_row_id(text: str) -> str:
    """Return the passage id in `text`, which is from the column `id`."""
    return text.strip().casefold().removeprefix(_ID_PREFIX)


def format_cell(text: str) -> str:
    """Return `text` on one line, as a cell of a spreadsheet can hold it."""
    return " ".join(_CONTROL_CHARACTERS.sub(" ", text).split())[:_MAX_CELL_CHARACTERS]


class ReviewRowBuilder:
    """Builds the review rows of the records of `ledger`."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        scheme = ledger.key.scheme
        self.columns = SITE_COLUMNS if ledger.key.uses_sites else REWRITE_COLUMNS
        entries = (
            load_lexicon(scheme.lexicon, scheme.dialect).entries if isinstance(scheme, Substitution) else []
        )
        self._lexicon_variants = {entry.variants for entry in entries}

    def build_rows(self, records: Iterable[PassageRecord]) -> list[list[str]]:
        """Return the values of `columns` for each of `records`, riskiest first."""
        rows = sorted(map(self._build_row, records), key=lambda row: row.risk, reverse=True)
        return [[row.cells.get(column, "") for column in self.columns] for row in rows]

    def build_cells(self, record: PassageRecord) -> dict[str, str]:
        """Return the cells of `record` by column. Those that a rejection has erased are omitted."""
        return self._build_row(record).cells

    def _build_row(self, record: PassageRecord) -> _Row:
        build_row = self._build_site_row if self._ledger.key.uses_sites else self._build_rewrite_row
        risk, cells = build_row(record)
        cells |= {"id": _ID_PREFIX + record.id, "original": record.original}
        return _Row(risk, {column: format_cell(text) for column, text in cells.items()})

    def _build_site_row(self, record: PassageRecord) -> _Row:
        site = require_site(self._ledger, record.id)
        alternative_index = 1 - site.original_index
        cells = {
            "difference": f"{site.variants[site.original_index]} -> {site.variants[alternative_index]}",
            "alternative": site.make_sentence(alternative_index),
            "document": site.document,
        }
        if not record.rewrites:
            return _Row((), cells)
        first_logprobs, second_logprobs = record.logprobs
        logprob_difference = abs(sum(first_logprobs) - sum(second_logprobs))
        is_custom = site.variants not in self._lexicon_variants
        cells["risk"] = f"{'glossary entry' if is_custom else 'lexicon'}, {logprob_difference:.1f} nats apart"
        return _Row((is_custom, logprob_difference), cells)

    def _build_rewrite_row(self, record: PassageRecord) -> _Row:
        cells = {"document": read_first_label(self._ledger, record.id)}
        if not record.rewrites:
            return _Row((), cells)
        rewrites = dict(zip(("first", "second"), record.rewrites, strict=False))
        cells |= {"second": ""} | rewrites
        cells["difference"] = " | ".join(
            f"{column}: {_describe_changes(record.original, rewrite)}" for column, rewrite in rewrites.items()
        )
        similarity = min(record.similarities)
        cells["risk"] = f"similarity {similarity:.3f}"
        return _Row((-similarity,), cells)


def _describe_changes(original: str, rewrite: str) -> str:
    """Return the word-level differences from `original` to `rewrite`."""
    old_words = original.split()
    new_words = rewrite.split()
    opcodes = SequenceMatcher(None, old_words, new_words, autojunk=False).get_opcodes()
    return "; ".join(
        f"{' '.join(old_words[old_start:old_end]) or '(none)'} -> "
        f"{' '.join(new_words[new_start:new_end]) or '(none)'}"
        for tag, old_start, old_end, new_start, new_end in opcodes
        if tag != "equal"
    )
