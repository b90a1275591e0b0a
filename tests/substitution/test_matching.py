"""Tests of lexicon matching, whose matches and ids must not depend on the choice of variants."""

import random
import re

import pytest

from watershed.substitution.lexicon import Conditions, Entry, Lexicon, expand_article_forms, load_lexicon
from watershed.substitution.matching import Match, match_paragraph

# Adjacent phrases put sites within the reach of each other's conditions.
SUBJECTS = ["But the company", "Although the firm", "Nearly 40 countries", "Someone", "The country's bank"]
VERBS = ["said", "said that it", "has also", "began to", "helped", "raised", "told police he", "rose by"]
PHRASES = [
    "more than $5 million",
    "about 20 percent",
    "was much larger",
    "made a huge difference",
    "build all of the plants",
    "in the past two years",
    "despite an increase in sales",
    "in nations such as Peru and Chile",
    "would take part in",
    "every year",
]


def make_lexicon(*entries: Entry) -> Lexicon:
    return Lexicon("en", re.compile("^Correction"), re.compile("^Plaintiff"), entries)


def make_paragraph(generator: random.Random) -> str:
    sentences = [
        " ".join([generator.choice(SUBJECTS), generator.choice(VERBS), *generator.sample(PHRASES, 3)]) + "."
        for _ in range(3)
    ]
    return " ".join(sentences)


def choose_variants(text: str, matches: list[Match], generator: random.Random) -> str:
    for match in reversed(matches):
        text = text[: match.start] + generator.choice(match.entry.variants) + text[match.end :]
    return text


@pytest.mark.parametrize("seed", range(30))
def test_matches_and_ids_are_the_same_for_any_choice_of_variants(seed: int) -> None:
    generator = random.Random(seed)
    lexicon = load_lexicon("en-1", "any")
    text = make_paragraph(generator)
    matches, canonical_text = match_paragraph(text, lexicon)
    assert matches
    for _ in range(3):
        new_matches, new_canonical_text = match_paragraph(choose_variants(text, matches, generator), lexicon)
        assert new_canonical_text == canonical_text
        assert [match.id for match in new_matches] == [match.id for match in matches]
        assert [match.partial_ids for match in new_matches] == [match.partial_ids for match in matches]


@pytest.mark.parametrize("text", ["The big dog ran fast.", "The large dog ran fast."])
def test_site_that_depends_on_a_neighbour_is_dropped(text: str) -> None:
    lexicon = make_lexicon(Entry(("big", "large")), Entry(("fast", "quickly"), Conditions("big dog ran")))
    assert match_paragraph(text, lexicon) == ([], text)


@pytest.mark.parametrize("text", ["a big-name act", "see /big now", "see big.example now", "so big's it"])
def test_variant_does_not_match_inside_a_compound(text: str) -> None:
    assert match_paragraph(text, make_lexicon(Entry(("big", "large"))))[0] == []


def test_possessive_entry_matches_before_the_suffix() -> None:
    lexicon = make_lexicon(Entry(("company", "firm"), allows_possessive=True))
    assert match_paragraph("It is the firm's plan.", lexicon)[1] == "It is the company's plan."


def test_longest_variant_takes_precedence() -> None:
    lexicon = make_lexicon(Entry(("all", "all of")))
    assert match_paragraph("We ate all of it.", lexicon)[1] == "We ate all it."


def test_article_changes_with_the_variant() -> None:
    lexicon = make_lexicon(*expand_article_forms(Entry(("huge", "enormous"))))
    assert match_paragraph("It is an enormous hall.", lexicon)[1] == "It is a huge hall."


def test_conditions_see_an_article_that_is_part_of_the_site() -> None:
    entry = Entry(("huge", "enormous"), Conditions(not_preceded_by="a"))
    assert match_paragraph("It is an enormous hall.", make_lexicon(*expand_article_forms(entry)))[0] == []


def test_id_depends_only_on_the_sentence_of_the_site() -> None:
    lexicon = make_lexicon(Entry(("big", "large")))
    (first_match,), _ = match_paragraph("We saw a big dog.", lexicon)
    (second_match,), _ = match_paragraph("It rained. We saw a big dog. It barked.", lexicon)
    assert first_match.id == second_match.id
