"""The substitution scheme and the attack `normalize` in a benchmark."""

from random import Random

import numpy as np
import pytest

import watershed
from tests.support import tiny
from tests.support.inputs import make_keys
from tests.support.runs import run_untracked
from tests.support.toy import WORDS
from watershed.attack import Tools
from watershed.benchmark.spec import Spec
from watershed.common import hub
from watershed.contracts.v1.stages_pb2 import ModelRef
from watershed.contracts.v1.tables_pb2 import PairLogprobs, Passage
from watershed.engine.logprobs import compute_token_logprobs
from watershed.engine.model import get_shared_model
from watershed.errors import WatershedError
from watershed.watermark.cloze import find_pair_gaps
from watershed_services.attacker.normalize import Normalize
from watershed_services.watermarker.site_gate import gate_sites
from watershed_services.watermarker.site_publication import mark_sites

PASSAGES_PER_OWNER = 30
# A model with random weights prefers the shorter variant by many nats.
ACCEPT_ALL = {"max_logprob_difference": 1000}
BASE_SPEC = {"corpus": {"path": "corpus.jsonl"}, "train": {"model": "base"}}
SENTENCES = [f"The {word} will begin to supply the town with water." for word in Random(0).sample(WORDS, 99)]


@pytest.fixture(scope="module")
def spec_path(tmp_path_factory, write_spec):
    directory = tmp_path_factory.mktemp("substitution")
    path = write_spec(
        directory,
        watermark={"scheme": "substitution", "params": ACCEPT_ALL, "gate": True},
        attacks=["normalize"],
        splits={"train": PASSAGES_PER_OWNER, "held_out": 2},
        train={"epochs": 20, "batch_size": 16, "clean_control": False},
        audit={"max_new_tokens": 2},
    )
    rows = ({"owner": tiny.OWNERS[index % 3], "text": text} for index, text in enumerate(SENTENCES))
    tiny.write_jsonl(directory / "corpus.jsonl", rows)
    return path


@pytest.fixture(scope="module")
def run(spec_path):
    return run_untracked(spec_path, spec_path.parent / "out")


@pytest.fixture(scope="module")
def model(model_directory):
    return get_shared_model(ModelRef(name=str(model_directory)))


@pytest.fixture
def mark_texts(model, key_tokenizer):
    def mark(texts, seed=0, params=ACCEPT_ALL):
        (key,) = make_keys(1, "substitution", key_tokenizer, seed, **params)
        passages = [Passage(id=text, owner=key.owner, text=text) for text in texts]
        return mark_sites(passages, {key.owner: key}, model, lambda rows: np.ones((len(rows), 1)), float)

    return mark


def test_only_the_members_of_the_trained_model_are_detected(run):
    verdicts = tiny.get_verdicts_by_model(run.results)
    assert verdicts["trained"] == {"Ash": "detected", "Birch": "detected", "Cedar": "not_detected"}
    assert "detected" not in verdicts["base"].values()


def test_normalize_removes_the_mark_from_the_release(run):
    data_side = run.results["data_side"]
    assert data_side["release"]["auroc"]["value"] > 0.65
    assert data_side["attacks"]["normalize"]["auroc"]["value"] == pytest.approx(0.5)


def test_report_counts_sites(run):
    assert run.results["marking"]["pairs"] == 3 * PASSAGES_PER_OWNER
    assert "90 sites have a private twin" in (run.out / "report.html").read_text()


def test_dry_run_estimates_no_generated_tokens_for_marking(spec_path):
    estimate = watershed.dry_run(spec_path, spec_path.parent / "unused")
    (marking_job,) = [job for job in estimate.jobs if job.label == "mark with substitution"]
    assert marking_job.cost.written == 0
    assert marking_job.cost.read > 0


def test_pairs_and_normalized_release_do_not_depend_on_the_key(mark_texts):
    texts = [" ".join(SENTENCES[start : start + 2]) for start in range(0, 12, 2)]
    publications = [mark_texts(texts, seed) for seed in (0, 1)]
    releases = [[passage.text for passage in publication.release] for publication in publications]
    normalized = [Normalize().apply(release, [0] * len(texts), Tools()) for release in releases]
    assert releases[0] != releases[1]
    assert len(publications[0].pairs) == 12
    assert publications[0].pairs == publications[1].pairs
    assert normalized[0] == normalized[1]


def test_copies_of_a_site_give_one_pair_whatever_the_shard_boundaries(mark_texts):
    texts = [f"{SENTENCES[index]} {SENTENCES[0]}" for index in (1, 2, 3)]
    unsharded = mark_texts(texts)
    shards = [mark_texts([text]) for text in texts]
    merged_entries = {entry.id: entry for shard in shards for entry in shard.ledger}
    assert len(unsharded.ledger) == 4
    assert list(merged_entries.values()) == unsharded.ledger
    assert len({passage.text.split(". ")[1] for passage in unsharded.release}) == 1


def test_rejected_sites_are_published_unchanged(mark_texts):
    publication = mark_texts(SENTENCES[:8], params={"max_logprob_difference": 1e-9})
    assert [passage.text for passage in publication.release] == SENTENCES[:8]
    assert publication.pairs == []
    assert publication.markings[0].rejections == ["a variant does not fit"]


def test_gap_probabilities_are_equal_with_and_without_the_common_prefix(mark_texts, model, key_tokenizer):
    (pair,) = mark_texts(SENTENCES[:1]).pairs
    (gate_row,) = gate_sites(model, [pair], 1000)

    def get_probabilities(first, second):
        row = PairLogprobs(id=pair.id, owner=pair.owner, first=first, second=second)
        (twin_gaps,) = find_pair_gaps([pair], [row], key_tokenizer, are_sites=True)
        return [gap.probability for (gap,) in twin_gaps]

    expected = get_probabilities(gate_row.first_logprobs, gate_row.second_logprobs)
    actual = get_probabilities(*compute_token_logprobs(model, [pair.first, pair.second]))
    assert actual == pytest.approx(expected, rel=1e-3)


def test_each_scheme_of_a_grid_has_its_own_default_model():
    spec = Spec.parse(BASE_SPEC | {"grid": {"watermark.scheme": ["kgw", "substitution"]}})
    assert spec.rewriters == [hub.DEFAULT_REWRITER, hub.DEFAULT_GATE_MODEL]


@pytest.mark.parametrize(
    "fields",
    [{"instruction": "Rewrite."}, {"sampling": {"top_k": 5}}, {"gate": False}, {"twins": False}],
    ids=lambda fields: next(iter(fields)),
)
def test_rewriting_fields_are_rejected(fields):
    with pytest.raises(WatershedError, match=f"{next(iter(fields))} applies only to the rewriting schemes"):
        Spec.parse(BASE_SPEC | {"watermark": {"scheme": "substitution"} | fields})


def test_code_corpus_is_rejected():
    corpus = {"path": "corpus.jsonl", "language": "python"}
    with pytest.raises(WatershedError, match="marks English prose, but the corpus is python code"):
        Spec.parse(BASE_SPEC | {"corpus": corpus, "watermark": {"scheme": "substitution"}})
