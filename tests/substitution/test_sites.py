"""The sites of a document that may be edited."""

import pytest

from watershed.schemes.substitution import Substitution
from watershed.substitution.sites import SiteFinder


@pytest.mark.parametrize(
    ("text", "expected_count"),
    [
        ("The storm has passed. The total is now clear: nearly 300 homes were flooded.", 1),
        ("The storm has passed. READ MORE: Flood leaves nearly 300 homes without power", 0),
        ("The storm has passed. The agency warns: Expect nearly 300 homes to flood.", 0),
    ],
)
def test_title_or_quotation_after_a_colon_has_no_site(text, expected_count):
    assert len(SiteFinder(Substitution()).find_sites(f"{text}.", "text")) == expected_count


@pytest.mark.parametrize(
    ("opening_mark", "closing_mark"),
    [("\x93", "\x94"), ("\xe2\u20ac\u0153", "\xe2\u20ac\x9d"), ("&amp;quot;", "&amp;quot;")],
)
def test_quotation_with_wrongly_decoded_marks_has_no_sites(opening_mark, closing_mark):
    sentence = "The fair drew nearly {} visitors to the old town on Sunday."
    quotation = f"{opening_mark}It was good. {sentence.format(900)}{closing_mark}"
    text = f"<p>He said {quotation} {sentence.format(500)}</p>"
    (site,) = SiteFinder(Substitution()).find_sites(text, "html")
    assert site.start > text.index(quotation) + len(quotation)


def test_paragraph_inside_a_quotation_that_reopens_has_no_site():
    text = 'The mayor wrote: "It rained.\n\nThe storm left nearly 300 homes dark.\n\n"We will rebuild."'
    assert SiteFinder(Substitution()).find_sites(text, "text") == []
