"""Tests of finding the rewritable passages of a document."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from watershed.marking.passages import decode_passage, find_passages

# Two sentences, each long enough to be a passage.
SENTENCE_A = "The council met on Monday and agreed to repair the old bridge before winter."
SENTENCE_B = "Work on the road to the harbour will start when the money has been found."


@pytest.mark.parametrize(
    ("markup", "text", "expected"),
    [
        ("text", f"{SENTENCE_A} {SENTENCE_B}", [f"{SENTENCE_A} {SENTENCE_B}"]),
        ("text", f"A Title\r\n\r\n{SENTENCE_A}\r\n{SENTENCE_B}\r\n", [SENTENCE_A, SENTENCE_B]),
        ("text", f"A Title With No Stop\n{SENTENCE_A}", [SENTENCE_A]),
        ("text", f"The report was written by\n{SENTENCE_A}", []),
        ("html", f"<form><p><span>{SENTENCE_A}</span></p></form>", [SENTENCE_A]),
        ("html", f"{SENTENCE_A}\n\n{SENTENCE_B}", [SENTENCE_A, SENTENCE_B]),
        ("html", f"<p>{SENTENCE_A} <!-- more --> {SENTENCE_B}", [SENTENCE_A, SENTENCE_B]),
        ("text", SENTENCE_A.replace(" the old", "\nthe old"), [SENTENCE_A]),
        (
            "text",
            f'{SENTENCE_A} She said: "Fine. {SENTENCE_B} {SENTENCE_B} Fine." {SENTENCE_A}',
            [SENTENCE_A, SENTENCE_A],
        ),
        (
            "text",
            f'{SENTENCE_A} She said-"Fine. {SENTENCE_B} {SENTENCE_B} "Fine," he said. {SENTENCE_A}',
            [SENTENCE_A],
        ),
        (
            "text",
            f"{SENTENCE_A} \u201cFine. {SENTENCE_B} {SENTENCE_B}\n\n{SENTENCE_A}",
            [SENTENCE_A, SENTENCE_A],
        ),
        ("text", f'Fine. {SENTENCE_B} {SENTENCE_B} Fine," she added. {SENTENCE_A}', [SENTENCE_A]),
        (
            "text",
            f"{SENTENCE_A} She said: 'It's fine. {SENTENCE_B} {SENTENCE_B} Fine,' and left. {SENTENCE_A}",
            [SENTENCE_A, SENTENCE_A],
        ),
        (
            "text",
            f"{SENTENCE_A} The rest of the plans for the bridge are at example.org/plans for all. "
            f"{SENTENCE_B}",
            [SENTENCE_A, SENTENCE_B],
        ),
        (
            "markdown",
            f"---\nnote: {SENTENCE_A}\n---\n# {SENTENCE_A}\n\n{SENTENCE_A}\n===\n\n- [x] "
            f"{SENTENCE_A}\n- {SENTENCE_B}\n\n> {SENTENCE_A}",
            [SENTENCE_A, SENTENCE_B],
        ),
        (
            "markdown",
            f"```\n{SENTENCE_A}\n```\n\n    {SENTENCE_A}\n\n| a |\n|---|\n| {SENTENCE_A} "
            f"|\n\n<div>\n{SENTENCE_A}\n</div>",
            [],
        ),
        (
            "markdown",
            f"\ufeff{SENTENCE_A.replace(' Monday', chr(10) + 'Monday')} Run `x. {SENTENCE_B} "
            f"{SENTENCE_B} y` now. {SENTENCE_B}",
            [SENTENCE_A, SENTENCE_B],
        ),
        (
            "html",
            f"<title>{SENTENCE_A}</title><h1>{SENTENCE_A}</h1><P "
            f"class='a>b'>{SENTENCE_A}<br>{SENTENCE_B}<li>{SENTENCE_A}",
            [SENTENCE_A, SENTENCE_B, SENTENCE_A],
        ),
        (
            "html",
            f"<blockquote><p>{SENTENCE_A}</blockquote><table><td><p>{SENTENCE_A}</table>"
            f"<script>{SENTENCE_A}</script><!-- {SENTENCE_A} -->",
            [],
        ),
        (
            "html",
            f"<p>{SENTENCE_A} Read <a href=x>this. {SENTENCE_B} {SENTENCE_B} That</a> now. "
            f"{SENTENCE_A.replace('and', '&amp;')}</p>",
            [SENTENCE_A, SENTENCE_A.replace("and", "&")],
        ),
        (
            "html",
            f"<p>{SENTENCE_A} She said: &quot;Fine. {SENTENCE_B} {SENTENCE_B} Fine.&quot;</p>",
            [SENTENCE_A],
        ),
    ],
)
def test_passages_are_complete_sentences_of_plain_prose(markup, text, expected):
    passages = [decode_passage(text[start:end], markup) for start, end in find_passages(text, markup)]
    assert passages == expected


@pytest.mark.parametrize("name", ["Acme Corp. Asia", "Prof. Ito", "Ms. Ito", "Sept. 9", "9 a.m. Friday"])
def test_no_passage_ends_at_an_abbreviation(name):
    text = f'{SENTENCE_A.removesuffix(".")} with {name}, according to a note headed "Bridge".'
    assert list(find_passages(text, "text")) == []


def test_exempt_elements_have_no_passages():
    text = f'<p class="legal">{SENTENCE_A}</p><p>{SENTENCE_B}</p>'
    assert [text[start:end] for start, end in find_passages(text, "html", [".legal"])] == [SENTENCE_B]


DOCUMENT_FRAGMENTS = [
    SENTENCE_A,
    SENTENCE_B,
    " ",
    "\n",
    "\r\n\r\n",
    "- ",
    "> ",
    "`",
    "<p>",
    "</p>",
    "<b>",
    "<",
    "&amp;",
    "&#0;",
    "\f",
    "\ufeff",
    f' "Q. {SENTENCE_A.upper()} Q." ',
    " https://a.org/b. ",
]


@given(
    st.lists(st.sampled_from(DOCUMENT_FRAGMENTS), max_size=25).map("".join),
    st.sampled_from(["text", "markdown", "html"]),
)
def test_passages_are_ordered_and_contain_no_quotation_url_or_markup(text, markup):
    spans = list(find_passages(text, markup))
    offsets = [offset for span in spans for offset in span]
    assert offsets == sorted(offsets)
    for start, end in spans:
        assert text[end - 1] == "."
        assert not re.search(r'["`<>]|https|COUNCIL|\n\s*\n', text[start:end])
