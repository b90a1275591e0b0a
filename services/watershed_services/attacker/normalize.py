"""Normalization, the attack of a suspect that knows the substitution scheme's public lexicon."""

from collections.abc import Sequence

from watershed.attack import Attack, Tools
from watershed.schemes.substitution import Dialect, LexiconName, Substitution
from watershed.substitution.sites import SiteFinder, apply_variants


class Normalize(Attack):
    """Replaces the variant at every site of `lexicon` in `dialect` with the site's canonical variant."""

    lexicon: LexiconName = "en-1"
    dialect: Dialect = "any"

    def apply(self, texts: Sequence[str], seeds: Sequence[int], tools: Tools) -> list[str]:
        finder = SiteFinder(Substitution(lexicon=self.lexicon, dialect=self.dialect))
        return [
            apply_variants(text, "text", ((site, 0) for site in finder.find_sites(text, "text")))
            for text in texts
        ]
