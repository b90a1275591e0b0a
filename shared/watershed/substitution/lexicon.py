"""Loads a lexicon of variant pairs, each with the conditions under which its variants are interchangeable.

The header of lexicons/en-1.yaml describes the file format.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files

import yaml

from watershed.common.config import Config
from watershed.schemes.substitution import Dialect

# The first variant is the canonical one.
Variants = tuple[str, str]

WORD_PATTERN = re.compile(r"\w+")
_CLASS_REFERENCE = re.compile(r"\{([a-z_]+)\}")
_STARTS_WITH_VOWEL_SOUND = re.compile(r"(?!uni[^mn]|us[eu]|uti|eu|one\b)[aeiou]|hour|hono|honest|heir")
_ENDS_WITH_ARTICLE = re.compile(r"(?i)\ban? $")
# A search for a condition on the preceding text tries every offset in this many characters.
_MAX_PRECEDING_CHARACTERS = 60
# A pattern that starts or ends with a word character matches whole words.
_BOUNDARY = r"(?:(?<!\w)|(?!\w))"


class _EntrySpec(Config):
    """An entry of a lexicon file."""

    pairs: list[Variants]
    preceded_by: str = ""
    followed_by: str = ""
    not_preceded_by: str = ""
    not_followed_by: str = ""
    in_sentence: str = ""
    not_in_sentence: str = ""
    sentence_initial: bool = False
    possessive: bool = False
    dialect: Dialect = "any"


class _LexiconSpec(Config):
    """The content of a lexicon file."""

    language: str
    classes: dict[str, list[str]]
    protected_paragraph: str
    protected_sentence: str
    entries: list[_EntrySpec]


@dataclass(frozen=True)
class Conditions:
    """Regular expressions on the text before a site, after it, and on both sides. An empty one always passes.

    Each is compiled on first use, because compiling all those of a lexicon takes seconds.
    """

    preceded_by: str = ""
    followed_by: str = ""
    not_preceded_by: str = ""
    not_followed_by: str = ""
    in_sentence: str = ""
    not_in_sentence: str = ""

    def compile_patterns(self) -> None:
        """Compile and cache the patterns now, so that no later call of `are_met` has to."""
        for pattern in (self.followed_by, self.not_followed_by):
            _starts_with("", pattern)
        for pattern in (self.preceded_by, self.not_preceded_by):
            _ends_with("", pattern)
        for pattern in (self.in_sentence, self.not_in_sentence):
            _contains_pattern("", pattern)

    def are_met(self, before: str, after: str) -> bool:
        """Return whether a site passes, given the parts of its sentence `before` and `after` it."""
        if self.followed_by and not _starts_with(after, self.followed_by):
            return False
        if self.preceded_by and not _ends_with(before, self.preceded_by):
            return False
        if self.not_followed_by and _starts_with(after, self.not_followed_by):
            return False
        if self.not_preceded_by and _ends_with(before, self.not_preceded_by):
            return False
        if self.in_sentence and not _contains_pattern(f"{before} {after}", self.in_sentence):
            return False
        return not (self.not_in_sentence and _contains_pattern(f"{before} {after}", self.not_in_sentence))


def _starts_with(text: str, pattern: str) -> bool:
    return bool(_compile_pattern(" ?", pattern, _BOUNDARY).match(text))


def _ends_with(text: str, pattern: str) -> bool:
    start = max(len(text) - _MAX_PRECEDING_CHARACTERS, 0)
    return bool(_compile_pattern(_BOUNDARY, pattern, r" ?\Z").search(text, start))


def _contains_pattern(text: str, pattern: str) -> bool:
    return bool(_compile_pattern(_BOUNDARY, pattern, _BOUNDARY).search(text))


@cache
def _compile_pattern(prefix: str, pattern: str, suffix: str) -> re.Pattern[str]:
    return re.compile(f"{prefix}(?:{pattern}){suffix}", re.IGNORECASE)


@dataclass(frozen=True)
class Entry:
    """Two `variants`, in the letter case in which they match, and their `conditions`."""

    variants: Variants
    conditions: Conditions = field(default_factory=Conditions)
    # Whether the entry matches only at the start of a sentence, where it is capitalized.
    is_sentence_initial: bool = False
    # Whether the entry is from the owner, and therefore applies to text in any language.
    is_custom: bool = False
    # Whether one variant needs "a" and the other "an".
    changes_article: bool = False
    # Whether the variants start with an article that `conditions` treat as preceding text.
    includes_article: bool = False
    # Whether the entry also matches before the possessive suffix "'s".
    allows_possessive: bool = False

    def is_applicable(self, before: str, after: str) -> bool:
        """Return whether the variants are interchangeable between the sentence parts `before` and `after`."""
        if self.is_sentence_initial and WORD_PATTERN.search(before):
            return False
        if self.changes_article and _ENDS_WITH_ARTICLE.search(before[-len(" an ") :]):
            return False
        return self.conditions.are_met(f"{before}a " if self.includes_article else before, after)


class Lexicon:
    """The `entries` for text in `language`, indexed by the first two words of each variant.

    A paragraph in which `protected_paragraph` matches, such as a correction, has no sites. A sentence in
    which `protected_sentence` matches has only those of custom entries.
    """

    def __init__(
        self,
        language: str,
        protected_paragraph: re.Pattern[str],
        protected_sentence: re.Pattern[str],
        entries: Iterable[Entry],
    ) -> None:
        self.language = language
        self.protected_paragraph = protected_paragraph
        self.protected_sentence = protected_sentence
        self.entries = list(entries)
        candidates = [(entry, index) for entry in self.entries for index in (0, 1)]
        candidates.sort(key=lambda candidate: -len(candidate[0].variants[candidate[1]]))
        # A variant of one word is indexed by that word and "".
        self._candidates_by_prefix = defaultdict(list)
        for entry, index in candidates:
            words = [*WORD_PATTERN.findall(entry.variants[index]), ""]
            self._candidates_by_prefix[words[0], words[1]].append((entry, index))

    def list_candidates(self, word: str, next_word: str) -> list[tuple[Entry, int]]:
        """Return the entry and index of each variant that may match at `word`, longest variant first."""
        single_word_candidates = self._candidates_by_prefix.get((word, ""), [])
        if not next_word:
            return single_word_candidates
        return self._candidates_by_prefix.get((word, next_word), []) + single_word_candidates

    def extend(self, entries: Iterable[Entry]) -> "Lexicon":
        """Return a lexicon with the extra `entries`, which take precedence among equally long matches."""
        return Lexicon(
            self.language, self.protected_paragraph, self.protected_sentence, [*entries, *self.entries]
        )


@cache
def load_lexicon(name: str, dialect: Dialect) -> Lexicon:
    """Return the entries of the built-in lexicon `name` that are correct in `dialect`."""
    content = files(__package__).joinpath("lexicons", f"{name}.yaml").read_bytes()
    # CBaseLoader keeps words such as "on" and "no" as strings.
    spec = _LexiconSpec.model_validate(yaml.load(content, yaml.CBaseLoader))
    entries = [
        entry
        for entry_spec in spec.entries
        if entry_spec.dialect in ("any", dialect)
        for entry in _expand_entry(entry_spec, spec.classes)
    ]
    protected_paragraph, protected_sentence = (
        re.compile(_expand_classes(pattern, spec.classes), re.IGNORECASE)
        for pattern in (spec.protected_paragraph, spec.protected_sentence)
    )
    return Lexicon(spec.language, protected_paragraph, protected_sentence, entries)


def expand_article_forms(entry: Entry) -> list[Entry]:
    """Return `entry`, and if its variants need different articles, also an entry that includes them."""
    first, second = entry.variants
    if _add_article(first).split()[0] == _add_article(second).split()[0]:
        return [entry]
    entry_with_articles = replace(
        entry, variants=(_add_article(first), _add_article(second)), includes_article=True
    )
    return [replace(entry, changes_article=True), entry_with_articles]


def _add_article(phrase: str) -> str:
    return f"an {phrase}" if _STARTS_WITH_VOWEL_SOUND.match(phrase.lower()) else f"a {phrase}"


def _expand_entry(spec: _EntrySpec, classes: Mapping[str, list[str]]) -> Iterator[Entry]:
    """Yield an entry for each pair of `spec`, with the variations in article and letter case."""
    conditions = Conditions(
        preceded_by=_expand_classes(spec.preceded_by, classes),
        followed_by=_expand_classes(spec.followed_by, classes),
        not_preceded_by=_expand_classes(spec.not_preceded_by, classes),
        not_followed_by=_expand_classes(spec.not_followed_by, classes),
        in_sentence=_expand_classes(spec.in_sentence, classes),
        not_in_sentence=_expand_classes(spec.not_in_sentence, classes),
    )
    for pair in spec.pairs:
        for first, second in _expand_pair(pair, classes):
            entry = Entry((first, second), conditions, allows_possessive=spec.possessive)
            yield from expand_article_forms(entry)
            if spec.sentence_initial:
                capitalized = (first[0].upper() + first[1:], second[0].upper() + second[1:])
                yield replace(entry, variants=capitalized, is_sentence_initial=True)


def _expand_pair(pair: Variants, classes: Mapping[str, list[str]]) -> list[Variants]:
    """Return `pair` once for each word of the class that its variants refer to, or once if there is none."""
    first, second = pair
    reference = _CLASS_REFERENCE.search(first)
    if reference is None:
        return [pair]
    words = classes[reference[1]]
    return [(first.replace(reference[0], word), second.replace(reference[0], word)) for word in words]


def _expand_classes(pattern: str, classes: Mapping[str, list[str]]) -> str:
    """Replace each class reference in `pattern` by the alternation of that class's patterns, on one line."""

    def expand_reference(reference: re.Match[str]) -> str:
        return f"(?:{_expand_classes('|'.join(classes[reference[1]]), classes)})"

    return _CLASS_REFERENCE.sub(expand_reference, pattern.replace("\n", ""))
