"""An owner's glossary, which adds and forbids variants, sets the density, and exempts HTML elements."""

import re
from functools import cached_property
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from watershed.common.config import Config
from watershed.common.validation import validate_options
from watershed.common.yaml_loader import read_yaml
from watershed.errors import WatershedError
from watershed.substitution.lexicon import Conditions, Entry, Variants, expand_article_forms

MAX_PROPOSALS = 5000
_MAX_VARIANT_WORDS = 3
_MAX_LIST_LENGTH = 10_000
_VARIANT_PATTERN = re.compile(r"\w+(?:[ '\u2019-]\w+)*")


def _check_variants(variants: Variants) -> Variants:
    for variant in variants:
        if not _VARIANT_PATTERN.fullmatch(variant) or len(variant.split()) > _MAX_VARIANT_WORDS:
            raise ValueError(
                f"a variant must be 1 to {_MAX_VARIANT_WORDS} words with single spaces, got {variant!r}."
            )
    first, second = sorted(variants)
    if first == second:
        raise ValueError(f"the two variants must differ, got {first!r} twice.")
    return first, second


_CheckedVariants = Annotated[Variants, AfterValidator(_check_variants)]


class Proposal(Config):
    """Two `variants` that a model found interchangeable between the texts `before` and `after`."""

    before: str
    variants: _CheckedVariants
    after: str

    def make_entry(self) -> Entry:
        """Return the lexicon entry that matches only in this context."""
        conditions = Conditions(preceded_by=re.escape(self.before), followed_by=re.escape(self.after))
        return Entry(self.variants, conditions, is_custom=True)


class Glossary(Config):
    """The content of a glossary file."""

    # Pairs of variants that are interchangeable wherever they occur, in exactly this letter case.
    add: list[_CheckedVariants] = Field([], max_length=_MAX_LIST_LENGTH)
    # Words and phrases that no edit may introduce, remove or alter, in any letter case.
    forbid: list[Annotated[str, Field(pattern=r"\w")]] = Field([], max_length=_MAX_LIST_LENGTH)
    # The fraction of the sites to use.
    density: float = Field(1, gt=0, le=1)
    # CSS selectors of the HTML elements to leave unchanged.
    exempt: list[str] = Field([], max_length=_MAX_LIST_LENGTH)
    # The output of `watershed propose`. A glossary that has any requires a review.
    proposed: list[Proposal] = Field([], max_length=MAX_PROPOSALS)

    def list_entries(self) -> list[Entry]:
        """Return the lexicon entries for the pairs in `add` and `proposed`."""
        entries = [entry for pair in self.add for entry in expand_article_forms(Entry(pair, is_custom=True))]
        return entries + [proposal.make_entry() for proposal in self.proposed]

    def is_forbidden(self, before: str, variants: Variants, after: str) -> bool:
        """Return whether a forbidden phrase overlaps one of `variants`, between `before` and `after`."""
        if not self.forbid:
            return False
        return any(
            phrase.start(1) < len(before) + len(variant) and phrase.end(1) > len(before)
            for variant in variants
            for phrase in self._forbidden_pattern.finditer(before + variant + after)
        )

    def is_sampled(self, site_id: str) -> bool:
        """Return whether `density` keeps the site `site_id`. The result is independent of the key."""
        # An audit samples by the leading digits of the id, so the trailing digits are used here.
        return int(site_id[-8:], 16) < self.density * 16**8

    @cached_property
    def _forbidden_pattern(self) -> re.Pattern[str]:
        phrases = sorted((" ".join(phrase.split()) for phrase in self.forbid), key=len, reverse=True)
        # The lookahead also finds phrases that overlap each other.
        return re.compile(rf"(?<!\w)(?=({'|'.join(map(re.escape, phrases))})(?!\w))", re.IGNORECASE)


def read_glossary(path: Path | None) -> Glossary:
    """Return the glossary in the YAML file at `path`, or an empty one if `path` is None."""
    if path is None:
        return Glossary()
    if not path.is_file():
        raise WatershedError(f"The glossary {path} does not exist. Check the path.")
    return read_yaml(path, lambda data: validate_options(Glossary, data or {}))
