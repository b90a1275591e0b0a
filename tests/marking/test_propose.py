"""Sites that a chat model proposes."""

import pytest

import watershed
from tests.support import tiny
from tests.support.substitution import make_site_owner
from tests.support.toy_server import run_toy_server
from watershed import WatershedError

FRENCH_TEXT = (
    "Le conseil municipal va commencer les travaux du pont de Vernon dans 3 semaines, selon le maire."
)


def propose_sites(directory, answer, text=FRENCH_TEXT):
    """Return the result of `propose` for `text` from a model that gives `answer`, and the requests."""
    corpus_path = tiny.write_jsonl(directory / "corpus.jsonl", [{"text": text}])
    bodies = []
    with run_toy_server(lambda _: answer, access="chat") as endpoint:

        def answer_request(_path, body):
            bodies.append(body)
            return 200, {"choices": [{"message": {"content": answer}}]}

        endpoint.handle_request = answer_request
        result = watershed.propose(corpus_path, directory / "proposed.yaml", quiet=True, **endpoint.suspect)
    return result, bodies


@pytest.mark.parametrize(
    ("answer", "expected_reason"),
    [
        ("Here is the paragraph, rewritten.", "unreadable"),
        ("tunnel => passage", "not exactly once in the paragraph"),
        ("Vernon => Rouen", "protected word"),
        ("3 semaines => quelques jours", "protected word"),
        ("commencer => se mettre enfin à faire", "not 1 to 3 other words"),
        ("commencer => a<script>b", "not 1 to 3 other words"),
    ],
)
def test_unsafe_proposal_is_rejected(tmp_path, answer, expected_reason):
    result, _ = propose_sites(tmp_path, answer)
    assert result.accepted == 0
    assert result.rejections == {expected_reason: 1}


def test_proposal_does_not_change_the_id_of_a_lexicon_site(tmp_path):
    text = "The town hall of the district welcomed nearly 40 cheerful visitors at the gates."
    result, _ = propose_sites(tmp_path, "cheerful => merry", text)
    assert result.rejections == {"too close to another site": 1}


def test_proposal_in_another_language_needs_a_review_and_is_then_detected(tmp_path, model_directory):
    result, bodies = propose_sites(tmp_path, '1. "commencer" => "entamer"')
    assert result.accepted == 1
    assert [body["messages"][1]["content"] for body in bodies] == [FRENCH_TEXT]
    owner = make_site_owner(tmp_path, model_directory)
    glossary_path = tmp_path / "proposed.yaml"
    with pytest.raises(WatershedError, match="Pass --review FILE"):
        owner.mark(glossary=glossary_path)
    assert owner.mark(glossary=glossary_path, review=tmp_path / "review.csv").awaiting_review == 1
    assert owner.mark(glossary=glossary_path, review=tmp_path / "review.csv").pairs == 1
    assert owner.read_release()[0] in (FRENCH_TEXT, FRENCH_TEXT.replace("commencer", "entamer"))
    (row,) = watershed.detect(owner.release_path, owner.key, glossary=glossary_path)
    assert row.p_value == pytest.approx(0.5)
