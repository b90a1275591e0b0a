"""Tests of the built-in English lexicon: which sentences have sites, and which words never change."""

import re
from dataclasses import astuple

import pytest

from watershed.schemes.substitution import Dialect
from watershed.substitution.lexicon import WORD_PATTERN, load_lexicon
from watershed.substitution.matching import match_paragraph

# Each sentence has one site, written as [first variant|second variant].
SENTENCES_WITH_SITE = [
    "The mayor [said|said that] she would resign.",
    "Officials [say|say that] the bridge is unsafe.",
    "He told Reuters [that he|he] had resigned.",
    "The fund raised [more than|over] $5 million.",
    "She taught there for [more than|over] 20 years.",
    "The storm killed [more than|over] 40 people.",
    "The plant employs [about|around] 300 workers.",
    "[Nearly|Almost] 200 homes lost power.",
    "[But|However,] the council has no money.",
    "[Although|Though] it was late, they stayed.",
    "They won [despite|in spite of] the rain.",
    "Rents doubled in [the past|the last] five years.",
    "The [company|firm]'s shares were suspended.",
    "The [country|nation]\u2019s exports are weak.",
    "It sells in cities [such as|like] Lyon and Turin.",
    "She [began|started] writing a novel.",
    "The grant [helped|helped to] create a library.",
    "It made [a huge|an enormous] difference.",
    "[To|In order to] avoid delays, the airline added staff.",
    "Ask [someone|somebody] who knows.",
]

SENTENCES_WITHOUT_SITE = [
    "But we are in the wrong building, I said.",
    "The rule covers many trust and other companies in the state.",
    # "that" is a determiner or is required, or no clause follows.
    "She said that plan was dead.",
    "He said that one is better.",
    "He said a few words and left.",
    "They said no to plans proposed by the board.",
    "It will pass, said the senator elected in May.",
    "He said that he was ill and that she was away.",
    "Having said that we moved on.",
    # "over", "about" and "around" are prepositions or particles.
    "The cost is spread over 10 years.",
    "The chain took over 30 stores.",
    "A man was arrested over $2 million in missing funds.",
    "Man killed over $20 debt.",
    "Scores are averaged over 5 runs.",
    "The loop iterates over 100 items.",
    "It is free for people over 65.",
    "Sales were up 5% over 2015.",
    "No more than 10 people came.",
    "It spends more than 10 other states combined.",
    "We talked about three things.",
    "Concerns were raised about 20 schools.",
    "The course is built around three themes.",
    # Other senses and fixed phrases.
    "It is not nearly 50 percent.",
    "Voters like Smith and Jones.",
    "She sent a firm, clear message.",
    "He joined a law firm in Leeds.",
    "They moved to the country.",
    "He was ill in the last two years of his life.",
    "She started the engine.",
    "They have started a business.",
    "It looked as though he had won.",
    "The train is due to arrive at noon.",
    "It rains all the time.",
    "She is her own biggest critic.",
    "He would not go so far.",
    "Return the type of the argument.",
    "They sailed around the world.",
    "He said nothing about the charges filed.",
    "Far more people came, and far more jobs followed.",
    "Over 400 pages, the author settles old scores.",
    "This is about 300 jobs.",
    "He shot the guard, along with his brother.",
    "The firm said nothing, and its partners resigned.",
    "The rule exempts joint-stock companies.",
    "There were no significant changes.",
    # Law, medicine, and wording that is cited with no quotation marks.
    "He pleaded guilty to taking more than $5 million.",
    "The tenant shall pay each month.",
    "Take 5 mg every day.",
    "She said I would resign.",
    "We lost nearly 200 homes, the mayor said.",
    "The mayor said, Nobody can find someone better.",
    "They chanted that everyone is equal.",
    # Names and titles.
    "Almost Famous won an award.",
    "She sang Someone Like You.",
    "Somebody Else topped the chart.",
]

PROTECTED_WORDS = {
    "negation": "no not never none nor neither nobody nothing without cannot",
    "hedge": "allegedly alleged reportedly apparently may might could likely probably possibly "
    "perhaps appear appears appeared seem seems seemed",
    "attribution": "said says say stated told claimed admitted denied declined refused insisted according",
    "number": "one two three four five ten dozen hundred thousand million billion half twice",
    "unit": "percent dollars euros miles kilometers tons hours days weeks months year years",
    "date": "monday friday january december today yesterday tomorrow",
    "legal or medical": "guilty charged convicted arrested murder sued court cancer disease dose died",
}
# "one" is a pronoun in these phrases.
PRONOUN_PHRASE_PATTERN = re.compile(r"one (?:of|another)$")


def list_site_variants(text: str, dialect: Dialect = "any") -> list[tuple[str, str]]:
    matches, _ = match_paragraph(text, load_lexicon("en-1", dialect))
    return [match.entry.variants for match in matches]


@pytest.mark.parametrize("variant_index", [0, 1])
@pytest.mark.parametrize("template", SENTENCES_WITH_SITE)
def test_site_matches_in_both_directions(template: str, variant_index: int) -> None:
    before, first, second, after = re.split(r"[\[|\]]", template)
    sentence = before + (first, second)[variant_index] + after
    assert list_site_variants(sentence) == [(first, second)]


@pytest.mark.parametrize("sentence", SENTENCES_WITHOUT_SITE)
def test_other_sense_has_no_site(sentence: str) -> None:
    assert list_site_variants(sentence) == []


@pytest.mark.parametrize("dialect", ["american", "british"])
@pytest.mark.parametrize("category", PROTECTED_WORDS)
def test_no_pair_changes_a_protected_word(category: str, dialect: Dialect) -> None:
    changed_words = set()
    for entry in load_lexicon("en-1", dialect).entries:
        if not any(map(PRONOUN_PHRASE_PATTERN.search, entry.variants)):
            first, second = (set(WORD_PATTERN.findall(variant.lower())) for variant in entry.variants)
            changed_words |= first ^ second
    assert changed_words & set(PROTECTED_WORDS[category].split()) == set()


@pytest.mark.parametrize("dialect", ["american", "british"])
def test_variants_have_no_digit_or_contraction(dialect: Dialect) -> None:
    variants = [variant for entry in load_lexicon("en-1", dialect).entries for variant in entry.variants]
    assert [variant for variant in variants if not re.fullmatch(r"[A-Za-z -]+,?", variant)] == []


def test_every_condition_is_a_valid_pattern() -> None:
    entries = [*load_lexicon("en-1", "american").entries, *load_lexicon("en-1", "british").entries]
    patterns = {pattern for entry in entries for pattern in astuple(entry.conditions)}
    # An unexpanded class reference would compile as literal text.
    assert [pattern for pattern in patterns if re.search(r"\{[a-z]", re.compile(pattern).pattern)] == []


@pytest.mark.parametrize(
    ("sentence", "expected_dialect"),
    [("The bill passed, the office announced Monday.", "american"), ("He read whilst waiting.", "british")],
)
def test_dialect_pair_matches_only_in_its_dialect(sentence: str, expected_dialect: Dialect) -> None:
    dialects: list[Dialect] = ["any", "american", "british"]
    assert [dialect for dialect in dialects if list_site_variants(sentence, dialect)] == [expected_dialect]


@pytest.mark.parametrize("dialect", ["any", "american", "british"])
def test_no_pair_converts_between_dialects(dialect: Dialect) -> None:
    sentence = "Move toward the center, towards the centre, or take the lift or elevator to the flat."
    assert list_site_variants(sentence, dialect) == []


@pytest.mark.parametrize(
    "paragraph",
    [
        "Apparently someone left the gate open. @news pic.twitter.com/a1B2c3",
        "Correction: The fund raised more than $5 million.",
        "Clarification, May 2: The vote was close.",
        "Editor\u2019s note: The author owns shares.",
        "Updated at 5 p.m.: The road is open.",
        "\u2022 This article was amended on 3 May to give the right figure.",
        "An earlier version of this story said the vote was on Monday.",
        "The Times regrets the error.",
        "Copyright 2020 Example News. All rights reserved.",
        "This release contains forward-looking statements.",
        "Q: Why did you leave?",
        "JANE SMITH, HOST: Welcome back.",
        "Smith (via phone): We began working on it.",
    ],
)
def test_notice_or_transcript_is_protected(paragraph: str) -> None:
    assert load_lexicon("en-1", "any").protected_paragraph.search(paragraph)


@pytest.mark.parametrize(
    "paragraph",
    ["The market correction lasted a month.", "The council updated its plan.", "She had one aim: to win."],
)
def test_ordinary_paragraph_is_not_protected(paragraph: str) -> None:
    assert not load_lexicon("en-1", "any").protected_paragraph.search(paragraph)
