"""The audit report of format version 2 states each finding correctly, and keeps users' text as text."""

import re
from html import unescape
from html.parser import HTMLParser
from importlib.resources import files

import pytest
from jinja2 import Environment, meta

from tests.support.audit_reports import make_bound, make_owner, make_test, render_report
from watershed.ledger.protocol import Work

CHAT_ACCESS = {"chat": True, "prompt_form": "instruction", "passed_control": True}
CANARY_TEST = make_test("canary", 1e-12, tried=200, evidence=160, correct=71)


def extract_text(page):
    """Return the visible text of `page` on one line, with " | " after each table cell."""
    body = page[page.index("<body>") :].replace("</td>", " | ").replace("</th>", " | ")
    return " ".join(unescape(re.sub(r"<[^>]*>", "", body)).split())


def render_text(*owners, **options):
    return extract_text(render_report(*owners, **options))


def list_start_tags(page):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda name, attributes: tags.append((name, attributes))
    parser.feed(page)
    return tags


@pytest.mark.parametrize(
    ("verdict", "expected_text"),
    [
        ("detected", "The model depends on text that Daily Planet published."),
        (
            "not_detected",
            "The audit did not find that the model depends on text that Daily Planet published.",
        ),
        (
            "inconclusive",
            "The audit cannot say whether the model depends on text that Daily Planet published.",
        ),
    ],
)
def test_finding_is_stated_in_words(verdict, expected_text):
    assert expected_text in render_text(make_owner(verdict))


@pytest.mark.parametrize(
    ("p_value", "expected_chance"),
    [
        (0.001, "1 in 1,000."),
        (3.4e-7, "1 in 2,900,000."),
        (2.2e-308, "1 in a billion."),
        (0.251, "26 in 100."),
    ],
)
def test_chance_is_never_understated(p_value, expected_chance):
    text = render_text(make_owner("detected", p_value=p_value))
    assert f"evidence this strong would be at most {expected_chance}" in text


def test_only_effects_above_the_bound_are_ruled_out():
    text = render_text(make_owner("not_detected", bound=make_bound(at_most=0.5451)))
    assert "more than 54.6% of the time" in text
    assert "100B tokens of pre-training, one copy | 53.0% | Not ruled out" in text
    assert "500B tokens of pre-training, 4 copies | 54.6% | Ruled out" in text


@pytest.mark.parametrize("test_name", ["twin_top", "twin_text"])
def test_pre_training_is_not_ruled_out_without_logprobs(test_name):
    text = render_text(make_owner("not_detected", plan={"twin_test": test_name}))
    assert re.findall(r"pre-training, \w+ cop\w+ \| [\d.]+% \| (\w+)", text) == ["Not"] * 6


@pytest.mark.parametrize("access", [CHAT_ACCESS, {}])
def test_effects_of_completions_are_not_ruled_out_through_a_chat(access):
    owner = make_owner("not_detected", plan={"twin_test": "twin_text", "uses_sites": False})
    assert "| Ruled out" not in render_text(owner, protocol={"access": access})


@pytest.mark.parametrize(("uses_sites", "expected_method"), [(True, "substitutions"), (False, "rewrites")])
def test_bound_is_compared_with_the_owners_marking_method(uses_sites, expected_method):
    text = render_text(make_owner("not_detected", plan={"uses_sites": uses_sites}))
    assert re.findall(r"fine-tuning on (\w+)", text) == [expected_method]


@pytest.mark.parametrize(
    ("row_fields", "result_fields", "expected_cause"),
    [
        ({"complete": False, "tests": []}, {}, "failed to get a reply"),
        ({"tests": [make_test("key_marked", exact=False)]}, {}, "were not supplied"),
        ({"queries": {"answered": 7, "error": 0, "refusal": 3, "empty": 0}}, {}, "only 7 of 10 questions"),
        ({}, {"controls": {"asked": 16, "passed": 3, "usable": False}}, "did not reliably answer"),
        ({"note": "Over a quarter are withdrawn."}, {}, "Cause on record: Over a quarter are withdrawn."),
    ],
)
def test_inconclusive_finding_gives_its_cause(row_fields, result_fields, expected_cause):
    assert expected_cause in render_text(make_owner("inconclusive", **row_fields), **result_fields)


def test_canary_detection_is_limited_to_the_invented_documents():
    text = render_text(make_owner("detected", plan={"twin_test": None}, tests=[CANARY_TEST]))
    assert "depends on invented documents that Daily Planet published" in text
    assert "right in 71. Guessing would give about 20." in text
    assert "two interchangeable wordings" not in text


def test_canary_non_detection_gives_its_bound():
    canary_bound = {"facts": 200, "share": 0.125, "at_most": 0.1701, "confidence": 0.95}
    owner = make_owner(
        "not_detected", plan={"twin_test": None}, tests=[CANARY_TEST], canary_bound=canary_bound
    )
    assert "answers more than 17.1% of such questions correctly" in render_text(owner)


def test_assumptions_name_the_sealed_and_the_unsealed_owners():
    sealed_owner = make_owner("detected", "Ash", plan={"seals": ["c0ffee"], "sealed_suspects": 2_000_000})
    text = render_text(sealed_owner, make_owner("not_detected", "Birch"))
    assert "The audit is sealed for Ash." in text
    assert "What the figure assumes for Birch. It assumes an honest owner" in text
    assert "The commitment of Ash does not name this model" in text
    assert "Ash | c0ffee" in text


def test_manual_audit_claims_nothing_about_decoding():
    text = render_text(make_owner("detected", plan={"twin_test": "twin_text"}), protocol={"access": {}})
    assert "The answers were collected by hand." in text
    assert "Decoding |" not in text


@pytest.mark.parametrize("verdict", ["removed", "residual", "over_unlearned", "damaged", "no_resolution"])
def test_unlearning_bound_is_shown_only_where_it_is_meaningful(verdict):
    rows = [{"owner": "Daily Planet", "verdict": verdict, "reason": "", "signal_left_at_most": 0.221}]
    text = render_text(make_owner("not_detected"), protocol={"before": {"suspect": "old"}}, unlearning=rows)
    assert ("At most 23% of the earlier trace" in text) == (verdict not in ("damaged", "over_unlearned"))


@pytest.mark.parametrize(
    "expected_text",
    [
        "Prompt form | Instruction",
        "Decoding | Sampled",
        "auditor added | provider, x-title",
        "15 of 16 passed",
        "Commonest error | 12 times: 429 slow down",
        "Stopped early after 35% of the pairs. Smallest effect: 53.0%",
        "Harbour dredging is delayed | 2 March 2026 | 1,400",
    ],
)
def test_tables_describe_the_audit(expected_text):
    text = render_text(
        make_owner("not_detected", plan={"interim_share": 0.35, "smallest_effect": 0.53}, stopped_early=True),
        protocol={"access": CHAT_ACCESS | {"sampled": True}, "request_fields": ["provider", "x-title"]},
        commonest_error={"message": "429 slow down", "count": 12},
    )
    assert expected_text in text


def render_with_user_text(value):
    """Return a report that has `value` in every field that a user or a server controls."""
    shares = {"share": 0.5, "low": 0.4, "high": 0.6}
    return render_report(
        make_owner("detected", value, plan={"seals": [value]}, note=value),
        make_owner("detected", value + "2"),
        make_owner("not_detected", value + "3"),
        protocol={
            **dict.fromkeys(["id", "suspect", "reference"], value),
            "access": CHAT_ACCESS | {"served": value},
            "request_fields": [value],
            "works": {value: [Work(label=value, released=value, pair_count=1)]},
            "before": {"suspect": value},
        },
        commonest_error={"message": value, "count": 1},
        royalties=[{"owner": value} | shares],
        unlearning=[{"owner": value, "verdict": "residual", "reason": "", "signal_left_at_most": None}],
    )


def test_user_text_adds_no_markup():
    page = render_with_user_text('<i>"></bdi></title><script>alert(1)</script>{{ alpha }}')
    assert list_start_tags(page) == list_start_tags(render_with_user_text("plain"))


def test_user_text_cannot_reorder_the_text_around_it():
    page = render_with_user_text("Daily Planet\u2069\u202e\x1b")
    assert set(page).isdisjoint("\u2069\u202e\x1b")


def test_report_has_no_script_and_no_external_reference():
    tags = list_start_tags(render_with_user_text("plain"))
    assert {name for name, _ in tags}.isdisjoint({"script", "link", "img", "iframe", "object"})
    targets = {value for _, attributes in tags for name, value in attributes if name in ("href", "src")}
    assert targets <= {f"#{value}" for _, attributes in tags for name, value in attributes if name == "id"}


def test_size_is_bounded_for_100_000_works():
    works = [
        Work(label="x" * 5000, released=f"{year}-01-02T00:00:00+00:00", pair_count=2) for year in (2025, 2026)
    ]
    page = render_report(make_owner("detected"), protocol={"works": {"Daily Planet": works * 50_000}})
    assert len(page) < 100_000
    assert "200,000 pairs, in 100,000 works" in extract_text(page)
    assert "50,000 in 2025; 50,000 in 2026." in extract_text(page)


def test_works_without_a_title_or_a_date_are_not_given_one():
    works = {"Daily Planet": [Work(label="", released=None, pair_count=80)]}
    text = render_text(make_owner("detected"), protocol={"works": works})
    assert "The audit covered 80 pairs. No dates are recorded." in text


def test_templates_share_nothing_with_other_reports():
    directory = files("watershed_services.evaluator.report") / "templates"
    paths = [directory / "audit-v2.html.jinja", *(directory / "audit-v2").iterdir()]
    syntax_trees = [Environment().parse(path.read_text(encoding="utf-8")) for path in paths]
    names = {name for tree in syntax_trees for name in meta.find_referenced_templates(tree)}
    assert {name.split("/")[0] for name in names} == {"audit-v2"}
