"""Tests of extracting the editable prose of a document."""

import html
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from watershed.corpus.prose import detect_markup, encode_prose, extract_prose, extraction
from watershed.errors import WatershedError

MARKUPS = ["html", "markdown", "text"]


def get_texts(source, markup):
    return [paragraph.text for paragraph in extract_prose(source, markup).paragraphs]


def locate_words(paragraph):
    """Return the match and the source span, or None, of each word of `paragraph`."""
    return [(word, paragraph.locate_span(*word.span())) for word in re.finditer(r"\w+", paragraph.text)]


def get_editable_words(source, markup, exempt_selectors=()):
    paragraphs = extract_prose(source, markup, exempt_selectors).paragraphs
    spans = [span for paragraph in paragraphs for _, span in locate_words(paragraph) if span]
    return " ".join(source[start:end] for start, end in spans)


@pytest.mark.parametrize(
    ("markup", "source", "expected"),
    [
        ("html", "<p>One\r\n  two<p>Three<ul><li>Four<li>Five</ul>", ["One two", "Three", "Four", "Five"]),
        ("html", "<form><x-body><font><p><span>One</span> two</p></font></x-body></form>", ["One two"]),
        ("html", "<p>Tea &amp; ca&shy;ke&nbsp;&#8212; AT&T</p>", ["Tea & cake \u2014 AT&T"]),
        ("html", "One.\r\n\r\nTwo.\n<h2>No</h2>\nThree.<blockquote>No.\n\nNo.", ["One.", "Two.", "Three."]),
        ("html", "<p>One\n\ntwo</p>", ["One two"]),
        ("html", "<!-- wp:paragraph -->\n<p>One.</p>\n<!-- /wp:paragraph -->", ["One."]),
        ("html", '[caption id="a"]<img src=a> No.[/caption]\n\nOne. [gallery ids="1"]', ["One."]),
        ("html", "[vc_row][vc_column_text]One.[/vc_column_text][/vc_row]", ["One."]),
        ("html", '<p>One [see <a href="a">two</a>].', ["One [see two]."]),
        ("html", "<nav>No</nav><figure>No</figure><pre>No</pre><p hidden>No<table><td>No</table>", []),
        ("html", "---\ntitle: No\n---\n<script>no('<p>No')</script>One<a ", ["One"]),
        ("markdown", "{% highlight c %}\nNo.\n\n<!-- No.\n{% endhighlight %}\n\nOne.", ["One."]),
        ("markdown", '{{< quote by="a" >}}\n\nNo.\n\n{{< /quote >}}\n\nOne.', ["One."]),
        ("markdown", "{% if a > b %}\nOne.\n{% endif %}", ["One."]),
        ("markdown", "<blockquote>\n\nNo.\n\n</blockquote>\n\n$$\nno no\n$$\n\n- [ ] One", ["One"]),
        ("text", "Headline\nOne.\nTwo\nthree on\nMonday.\n\n> No.", ["One.", "Two three on Monday."]),
        ("text", "no final stop", ["no final stop"]),
        ("text", "", []),
    ],
)
def test_paragraphs_are_the_visible_body_prose(markup, source, expected):
    assert get_texts(source, markup) == expected


@pytest.mark.parametrize(
    ("markup", "source"),
    [
        ("html", '<p>See <a href="a">the <b>map</b></a>, run <code>ls</code>\n &amp; say &quot;hi&quot;.'),
        ("markdown", 'See [the **map**](a), run `ls`\n& say "hi".'),
        ("text", 'See the map, run ls & say "hi".'),
    ],
)
def test_text_is_the_same_in_every_markup(markup, source):
    assert get_texts(source, markup) == ['See the map, run ls & say "hi".']


@pytest.mark.parametrize("markup", MARKUPS)
@pytest.mark.parametrize(
    "source",
    [
        'one "no no" two.',
        "one \u201cno \u2018no\u2019 no\u201d two.",
        "one \u201eno\u201c two.",
        "one 'no's nos' no,' two.",
        "one \u2018no\u2019 two.",
        "one \u201cno.\n\n\u201cNo.\u201d two.",
        'one "no.\n\nNo no.\n\nNo." two.',
        'one "no.\n\ntwo.',
        'no no," one two.',
        "one https://no.example/no no@no.example www.no.example two.",
        "one $no + no$ \\(no - no\\) two.",
        "one {{ no | no }} {% no %} [no no] two.",
        "one [tip]no no[/tip] two.",
        "one <em>no</em> <cite>no</cite> <q>no</q> <a href=no>no</a> <code>no</code> two.",
        'one <span translate="no">no <span>no</span></span> two.',
        '<span translate="NO">no <span translate="yes">one</span></span> two.',
        "one n<span>o</span> two.",
    ],
)
def test_protected_words_are_not_editable(markup, source):
    assert get_editable_words(source, markup) == "one two"


def test_markdown_inline_syntax_is_not_editable():
    source = "- one *no* __no__ ~~no~~ `no`\r\n\t[no](no 'no') ![no](no) [no][a] two\n\n[a]: no"
    assert get_editable_words(source, "markdown") == "one two"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("It's the boys' band of the '90s", "It s the boys band of the 90s"),
        ("From $5 to $6", "From 5 to 6"),
        ("<script>$(a)</script><p>One</p><script>$(b)</script>", "One"),
    ],
)
def test_apostrophes_and_dollar_signs_protect_nothing(source, expected):
    assert get_editable_words(source, "html") == expected


@pytest.mark.parametrize(
    ("markup", "source", "expected"),
    [
        ("html", "<p>x in\r\n  order&#32;to y", "in\r\n  order&#32;to"),
        ("markdown", "- x in\r\n  order to y", "in\r\n  order to"),
        ("html", "<p>x in <span>order</span> to y", None),
        ("html", "<p>x in <!-- c --> order to y", None),
        ("markdown", "x in {{ a }} order to y", None),
    ],
)
def test_a_span_crosses_whitespace_but_no_tag(markup, source, expected):
    [paragraph] = extract_prose(source, markup).paragraphs
    span = paragraph.locate_span(len("x "), len("x in order to"))
    assert (span and source[slice(*span)]) == expected


def test_skipped_words_are_counted_by_reason():
    source = (
        '<h1>a b</h1><p class="byline">a b c</p><blockquote>a</blockquote><p translate="no">a b</p>'
        '<p>One "a b" <a href="a">a</a>.</p><script>a b</script>'
    )
    assert extract_prose(source, "html", [".byline"]).skipped_words == {
        "heading": 2,
        "selector .byline": 3,
        "block quotation": 1,
        'translate="no"': 2,
        "quotation": 2,
        "link": 1,
    }


def test_selectors_match_the_tree_with_implied_end_tags():
    assert get_editable_words("<div><p>no<p>one</div><p>two", "html", ["div > p:first-child"]) == "one two"


@pytest.mark.parametrize("markup", MARKUPS)
def test_an_invalid_selector_is_refused(markup):
    with pytest.raises(WatershedError, match=r"invalid CSS selector.*p\["):
        extract_prose("One.", markup, ["p["])


def test_an_oversized_document_is_refused(monkeypatch):
    monkeypatch.setattr(extraction, "MAX_SOURCE_CHARACTERS", 5)
    with pytest.raises(WatershedError, match="the limit is 5"):
        extract_prose("One two.", "text")


@pytest.mark.parametrize(
    ("markup", "source", "reason"),
    [
        ("html", "<div>" * 600 + "<blockquote>No.", "more than 500 nested elements"),
        ("markdown", "No" + "<?" * 1001, "more than 1,000 tags and entities in a paragraph"),
    ],
    ids=["depth", "tags"],
)
def test_text_past_a_limit_is_skipped_with_the_reason(markup, source, reason):
    assert extract_prose(source, markup).skipped_words == {reason: 1}


@pytest.mark.parametrize("marker", ["\ufdd10,3\ufdd2", "&#xFDD1;0,3&#64978;"])
def test_a_marker_in_the_source_locates_nothing(marker):
    [paragraph] = extract_prose(f"One {marker}One", "html").paragraphs
    assert [span for _, span in locate_words(paragraph)].count((0, 3)) == 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" <p>One", "html"),
        ("One.\n<h2>Two</h2>", "html"),
        ("<!-- wp:paragraph -->One", "html"),
        ("One [two](https://a.example) <b>three</b>", "markdown"),
        ("One < two, says <a@b.example>.", "text"),
        ("<https://a.example> is one.", "text"),
    ],
)
def test_markup_is_detected(text, expected):
    assert detect_markup(text) == expected


@pytest.mark.parametrize("markup", ["html", "markdown"])
def test_encoded_text_is_extracted_unchanged(markup):
    text = "One <b> &amp; *two* `three` R&D."
    assert get_texts(encode_prose(text, markup), markup) == [text]


FRAGMENTS = [
    *[" nearly all ", " The bridge ", " in order\nto ", " is shut. ", "\U0001f600"] * 4,
    *["\n", "\r\n", "\r", "\n\n", "  ", "\t", "\ufeff", "\0", "- ", "> ", "# ", "*", "`", "$", "|", "\\"],
    *['"', "'", "\u201c", "\u201d", "&amp;", "&", "[", "]", "](a)", "{{ a }}", "{% raw %}", "{% endraw %}"],
    *["<p>", "</p>", "<b>", "</b>", "<span>", "<table>", "</table>", "<td>", "<br>", "<!--", "-->", "</>"],
    *["<svg>", "</svg>", "<title>", "</title>", "<a href=a>", "</a>"],
]
DOCUMENTS = st.lists(st.sampled_from(FRAGMENTS), min_size=4, max_size=30).map("".join)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(DOCUMENTS, st.sampled_from(MARKUPS))
def test_a_located_span_has_the_same_text_in_the_source(source, markup):
    for paragraph in extract_prose(source, markup).paragraphs:
        for start in range(len(paragraph.text)):
            span = paragraph.locate_span(start, start + 4)
            if span:
                located = html.unescape(source[slice(*span)])
                assert re.sub(r"\s+", " ", located) == paragraph.text[start : start + 4]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(DOCUMENTS, st.sampled_from(MARKUPS), st.sampled_from(["almost", "just about"]))
@example("Shut in order to\nMonday.\n\nShut in order to\n\nOne.", "text", "almost")
def test_an_edit_changes_no_other_text_and_no_other_editable_span(source, markup, replacement):
    paragraphs = extract_prose(source, markup).paragraphs
    for index, paragraph in enumerate(paragraphs):
        for match in re.finditer(r"nearly all|bridge|in order to", paragraph.text):
            span = paragraph.locate_span(*match.span())
            if span is None:
                continue
            edited_source = source[: span[0]] + replacement + source[span[1] :]
            expected_texts = [other.text for other in paragraphs]
            expected_texts[index] = match.string[: match.start()] + replacement + match.string[match.end() :]
            expected_masks = [get_editable_mask(other) for other in paragraphs]
            expected_masks[index][match.start() : match.end()] = [True] * len(replacement)
            edited_paragraphs = extract_prose(edited_source, markup).paragraphs
            assert [other.text for other in edited_paragraphs] == expected_texts
            assert [get_editable_mask(other) for other in edited_paragraphs] == expected_masks


def get_editable_mask(paragraph):
    return [paragraph.locate_span(index, index + 1) is not None for index in range(len(paragraph.text))]
