"""The substitution scheme through `mark`, `detect`, `audit` and `verify`."""

import io
import json

import pytest

import watershed
from tests.support import tiny
from tests.support.inputs import SMALL_CHAT_MODEL
from tests.support.substitution import make_article, make_articles, make_ngram_model, make_site_owner
from tests.support.toy_server import run_toy_server
from watershed import WatershedError
from watershed.auditing import test_selection

BEACON_VALUE = "ab" * 16


def audit_model(owner, model, access, **options):
    """Audit the toy `model` at the level `access`, and return the audit and the prompts that it sent."""
    with run_toy_server(model, access=access) as endpoint:
        audit = watershed.audit(
            owner.key, owner.ledger, out=owner.directory / "audit", quiet=True, **endpoint.suspect, **options
        )
    return audit, [prompt for prompt, _ in endpoint.answered]


def test_only_the_site_changes_and_about_half_of_the_coins_change_it(owner):
    articles = make_articles(60)
    marking = owner.mark([*articles, articles[0]])
    release = owner.read_release()
    assert marking.pairs == 60
    assert 15 < marking.edits < 45
    assert release[60] == release[0]
    for article, released_text in zip(articles, release, strict=False):
        assert released_text in (article, article.replace("nearly", "almost", 1))


def test_release_does_not_depend_on_the_original_variant(owner, tmp_path):
    owner.mark(make_articles(20))
    release = owner.read_release()
    swapped_articles = [article.replace("nearly", "almost", 1) for article in make_articles(20)]
    assert owner.mark(swapped_articles).pairs == 20
    assert owner.read_release() == release
    assert owner.mark(release).edits == 0


def test_corrected_article_changes_only_in_its_new_text(owner):
    owner.mark(make_articles(20))
    corrected = [text.replace("welcomed", "greeted") for text in owner.read_release()]
    marking = owner.mark([f"{text}\n\n{make_article(100 + index)}" for index, text in enumerate(corrected)])
    assert marking.reused == 20
    assert marking.pairs == 20
    assert [text.split("\n")[0] for text in owner.read_release()] == corrected


def test_detect_finds_the_release_with_the_key_alone_and_in_other_markup(owner, tmp_path):
    articles = make_articles(40)
    owner.mark([f"<p>{article}</p>" for article in articles])
    plain_copy = "\n\n".join(text.removeprefix("<p>").removesuffix("</p>") for text in owner.read_release())
    corpus_path = tiny.write_jsonl(
        tmp_path / "a.jsonl", [{"text": plain_copy}, {"text": "\n\n".join(articles)}]
    )
    copy_row, original_row = watershed.detect(corpus_path, owner.key)
    assert copy_row.tokens_scored == 40
    assert copy_row.p_value == pytest.approx(2**-40)
    assert original_row.p_value > 0.001


def test_sealed_release_is_detected_with_its_ledger_and_its_audit_verifies(owner, tmp_path):
    owner.mark(make_articles(70), seal="a lottery draw")
    owner.mark(beacon=BEACON_VALUE)
    corpus_path = tiny.write_jsonl(tmp_path / "a.jsonl", [{"text": "\n\n".join(owner.read_release())}])
    assert watershed.detect(corpus_path, owner.key).p_value.item() > 0.001
    assert watershed.detect(corpus_path, owner.key, ledgers=owner.ledger).p_value.item() == pytest.approx(
        2**-70
    )
    audit, _ = audit_model(owner, make_ngram_model(owner.read_release()), "text")
    (row,) = watershed.verify(audit.out, owner.key, owner.ledger, beacons=[BEACON_VALUE]).results["owners"]
    assert row["sealed"]
    assert row["verdict"] == "detected"


@pytest.mark.parametrize("access", ["logprobs", "top_logprobs", "text", "chat"])
def test_audit_detects_the_release_and_not_the_originals(owner, access, monkeypatch):
    monkeypatch.setattr(test_selection, "MIN_SITE_PAIRS", dict.fromkeys(test_selection.MIN_SITE_PAIRS, 60))
    articles = make_articles(60)
    owner.mark(articles)
    for texts, expected_verdict in ((owner.read_release(), "detected"), (articles, "not_detected")):
        audit, _ = audit_model(owner, make_ngram_model(texts), access)
        assert audit.results["owners"][0]["verdict"] == expected_verdict
    assert watershed.verify(audit.out, owner.key, owner.ledger).results == audit.results


def test_too_few_sites_give_inconclusive_instead_of_not_detected(owner):
    articles = make_articles(60)
    owner.mark(articles)
    audit, _ = audit_model(owner, make_ngram_model(articles), "text")
    (row,) = audit.results["owners"]
    assert row["verdict"] == "inconclusive"
    assert "needs at least 2,000 sites to give not_detected, and had 60" in row["note"]


def test_queries_depend_on_neither_the_key_nor_the_original_variants(tmp_path, model_directory):
    articles = [f"{make_article(number)} {make_article(number + 100)}" for number in range(10)]
    swapped_articles = [article.replace("welcomed nearly", "welcomed almost") for article in articles]
    prompts_by_owner = []
    for name, texts in {"Ash": articles, "Birch": swapped_articles}.items():
        owner = make_site_owner(tmp_path / name, model_directory, name)
        owner.mark(texts)
        _, prompts = audit_model(owner, make_ngram_model([]), "logprobs")
        prompts_by_owner.append(sorted(prompts))
    assert prompts_by_owner[0] == prompts_by_owner[1]


def test_text_audit_spends_one_query_on_each_site(owner):
    owner.mark(make_articles(60))
    audit, _ = audit_model(owner, make_ngram_model(owner.read_release()), "text", max_queries=40)
    (row,) = audit.results["owners"]
    assert row["queries"]["answered"] == 40
    assert row["tests"][0]["tried"] == 40


def test_cli_marks_and_detects_standard_input(owner, cli, monkeypatch):
    def pipe_text(text, *arguments):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return cli(*arguments, "-", "--key", owner.key, "--json")

    document = "\n\n".join(make_articles(20)) + "\n"
    _, released_text, summary = pipe_text(document, "mark", "--quiet", "--ledger", owner.ledger, "--out", "-")
    assert json.loads(summary)["pairs"] == 20
    assert released_text.replace("almost", "nearly") == document
    _, detection, _ = pipe_text(released_text, "detect")
    assert json.loads(detection)["p_value"] == pytest.approx(2**-20)


def test_key_test_alone_is_rejected(owner):
    owner.mark(make_articles(2))
    with pytest.raises(WatershedError, match="--tests key requires a rewriting scheme"):
        audit_model(owner, make_ngram_model([]), "text", tests=["key"])


@pytest.mark.parametrize(
    ("glossary", "expected_pair_counts"),
    [
        ("", [40]),
        ("forbid: [ALMOST]", [0]),
        ("forbid: [nearly 21]", [39]),
        ("forbid: [at the gates]", [40]),
        ("add: [[district, sector]]", [80]),
        ("density: 0.5", range(10, 31)),
        ("exempt: [.byline]", [39]),
    ],
)
def test_glossary_controls_the_sites(owner, tmp_path, glossary, expected_pair_counts):
    (tmp_path / "glossary.yaml").write_text(glossary)
    first_article, *other_articles = make_articles(40)
    articles = [f'<p class="byline">{first_article}</p>', *other_articles]
    assert owner.mark(articles, glossary=tmp_path / "glossary.yaml").pairs in expected_pair_counts


@pytest.mark.parametrize(
    ("glossary", "message"),
    [
        ("ad: []", "glossary.yaml:1: ad: unknown field. Did you mean 'add'"),
        ("add: [[a, a]]", "must differ"),
        ("add: [[a, '<b>']]", "must be 1 to 3 words"),
        ("density: 2", "density: should be less than"),
    ],
)
def test_invalid_glossary_is_rejected_before_a_ledger_exists(owner, tmp_path, glossary, message):
    (tmp_path / "glossary.yaml").write_text(glossary)
    with pytest.raises(WatershedError, match=message):
        owner.mark(make_articles(1), glossary=tmp_path / "glossary.yaml")
    assert not owner.ledger.exists()


def test_other_languages_and_corrections_are_left_alone_and_counted(owner):
    french = (
        "Le maire a parlé hier soir devant les habitants de la ville, et nearly 40 personnes ont répondu."
    )
    correction = f"Correction: {make_article(1)}"
    marking = owner.mark([french, correction])
    assert marking.pairs == 0
    assert marking.skipped["language with no lexicon"] == len(french.split())
    assert marking.skipped["correction or notice"] == len(correction.split())


def test_default_gate_accepts_a_fluent_variant_and_rejects_a_broken_idiom(cli, tmp_path):
    (key_path,) = watershed.keygen("Ash", tmp_path / "keys")
    assert json.loads(key_path.read_text())["model"] == SMALL_CHAT_MODEL
    (tmp_path / "glossary.yaml").write_text("add: [[cats, kittens]]")
    texts = [
        "The storm closed the airport on Monday and left nearly 300 passengers waiting in the terminal.",
        "We stayed inside because it was raining cats and dogs until the end of the day.",
    ]
    corpus_path = tiny.write_jsonl(tmp_path / "a.jsonl", ({"text": text} for text in texts))
    options = [
        "--out",
        tmp_path / "b.jsonl",
        "--ledger",
        tmp_path / "ledger",
        "--glossary",
        tmp_path / "glossary.yaml",
    ]
    exit_code, stdout, stderr = cli("mark", corpus_path, "--key", key_path, *options)
    assert exit_code == 0, stderr
    assert "Refused     1 a variant does not fit" in stdout
    assert "raining cats" in (tmp_path / "b.jsonl").read_text()
