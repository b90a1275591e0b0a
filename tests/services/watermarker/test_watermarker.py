"""Tests of rewrite selection, publication and the watermarker stage."""

import numpy as np
import pytest

from tests.support import tiny, toy
from tests.support.inputs import SCHEMES, SMALL_CHAT_MODEL, load_key_tokenizer, load_paragraphs, make_keys
from tests.support.stages import run_stage
from watershed import WatershedError
from watershed.benchmark.spec.marking import DEFAULT_INSTRUCTION, MarkSampling
from watershed.common.parquet import read_rows, write_rows
from watershed.contracts.v1.stages_pb2 import WatermarkParams
from watershed.contracts.v1.tables_pb2 import LedgerEntry, Marking, Pair, Passage
from watershed.watermark.detector import Detector, Grams
from watershed_services.watermarker.gates.basic import find_surface_fault
from watershed_services.watermarker.publication import publish_rewrites
from watershed_services.watermarker.selection import Rewrite, _rank_rewrites, select_rewrites

GATE = WatermarkParams.Gate(min_similarity=0.6, max_attempts=4)
(KEY,) = make_keys(1, "kgw", toy.TOKENIZER)
PASSAGES = toy.make_corpus(KEY.owner, 80)


def select_toy_rewrites(**params):
    return select_rewrites(
        PASSAGES, {KEY.owner: KEY}, toy.Rewriter(), toy.embed_texts, WatermarkParams(**params)
    )


@pytest.mark.parametrize(
    ("rewrite", "ended", "expected_fault"),
    [
        ("Taxes fell by 3.5 percent in 1990.", True, None),
        ("", True, "empty"),
        ("Taxes fell by 3.5 percent in 1990", False, "cut short"),
        ("In 1990 we cut taxes by 3.5 percent.", True, "unchanged"),
        ("1990: 3.5.", True, "length changed"),
        ("Taxes fell by 35 percent in 1990.", True, "numbers changed"),
    ],
)
def test_surface_gate_returns_the_rejection_reason(rewrite, ended, expected_fault):
    assert find_surface_fault("In 1990 we cut taxes by 3.5 percent.", rewrite, ended, GATE) == expected_fault


def test_retries_stop_at_two_rewrites_or_at_max_attempts():
    all_attempts = select_toy_rewrites(gate=GATE, twins=True).values()
    assert {len(attempts.accepted_rewrites) for attempts in all_attempts} == {0, 1, 2}
    assert {attempts.requested_count for attempts in all_attempts} == {2, 3, 4}
    for attempts in all_attempts:
        assert len(attempts.accepted_rewrites) + len(attempts.rejections) == attempts.requested_count
        assert len(attempts.drafts) == attempts.requested_count
        if len(attempts.accepted_rewrites) != 2:
            assert attempts.requested_count == GATE.max_attempts
        assert all(rewrite.similarity >= 0.6 for rewrite in attempts.accepted_rewrites)


def test_coins_change_the_release_but_not_the_pairs():
    attempts_by_passage = select_toy_rewrites(gate=GATE, twins=True)
    publication = publish_rewrites(PASSAGES, attempts_by_passage, "one")
    second_publication = publish_rewrites(PASSAGES, attempts_by_passage, "other")
    assert publication.pairs == second_publication.pairs
    assert publication.release != second_publication.release
    assert all(pair.first < pair.second for pair in publication.pairs)
    entries_by_id = {entry.id: entry for entry in publication.ledger}
    assert len(entries_by_id) == len(publication.ledger)
    for original, row in zip(PASSAGES, publication.release, strict=True):
        if row.id in entries_by_id:
            entry = entries_by_id[row.id]
            expected_text = entry.first if entry.first_published else entry.second
        else:
            rewrites = attempts_by_passage[row.owner, row.id].accepted_rewrites
            expected_text = rewrites[0].text if rewrites else original.text
        assert row.text == expected_text


def test_protocol_without_gate_or_twins_has_one_rewrite_and_no_ledger():
    publication = publish_rewrites(PASSAGES, select_toy_rewrites(), "nonce")
    assert publication.ledger == []
    assert publication.pairs == []
    assert {marking.rewrites_kept for marking in publication.markings} == {1}
    assert {len(marking.rejections) for marking in publication.markings} == {0}


def test_waterfall_ranks_by_twice_the_similarity_plus_the_score():
    (key,) = make_keys(1, "waterfall", toy.TOKENIZER)
    rewrites = [Rewrite(text, index / 40) for index, text in enumerate(tiny.make_sentences(8))]
    scores = Detector([key]).score_texts([rewrite.text for rewrite in rewrites])
    similarities = np.array([rewrite.similarity for rewrite in rewrites])
    ranking_scores = dict(zip(rewrites, scores.totals[:, 0] / scores.counts + 2 * similarities, strict=True))
    assert _rank_rewrites(rewrites, key) == sorted(rewrites, key=ranking_scores.get, reverse=True)


def run_watermarker(directory, keys, texts, model, embedder):
    """Run the stage in `directory` on a copy of `texts` for each of `keys`, and return its tables by name."""
    passages = [
        Passage(id=str(index), owner=key.owner, text=text) for key in keys for index, text in enumerate(texts)
    ]
    write_rows(directory / "in/passages.parquet", Passage, passages)
    params = WatermarkParams(
        nonce="n",
        model={"name": str(model)},
        embedder={"name": str(embedder)},
        instruction=DEFAULT_INSTRUCTION,
        sampling=MarkSampling().model_dump(),
        twins=True,
    )
    run_stage("watermarker", params, directory, keys)
    row_types = {"release": Passage, "pairs": Pair, "ledger": LedgerEntry, "markings": Marking}
    return {
        name: read_rows(directory / f"out/{name}.parquet", row_type) for name, row_type in row_types.items()
    }


@pytest.mark.parametrize("scheme", SCHEMES)
def test_real_model_rewrites_carry_a_detectable_watermark(tmp_path, scheme):
    keys = make_keys(1, scheme, load_key_tokenizer(SMALL_CHAT_MODEL))
    text_count = 4 if scheme == "waterfall" else 12
    originals = load_paragraphs(25, 35)[:text_count]
    embedder = "sentence-transformers/all-MiniLM-L6-v2"
    tables = run_watermarker(tmp_path, keys, originals, SMALL_CHAT_MODEL, embedder)
    twins = [text for pair in tables["pairs"] for text in (pair.first, pair.second)]
    assert len(twins) >= 1.5 * len(originals)
    assert np.mean([row.similarity for row in tables["markings"]]) > 0.6

    def compute_log_p(texts):
        grams = Grams.from_tokens(keys[0].tokenizer.encode(texts), keys[0].scheme.context_width)
        return Detector(keys).score_grams(grams.pool_texts(range(len(texts)))).log_p().item()

    assert compute_log_p(twins) < np.log(1e-4)
    assert compute_log_p(originals) > np.log(1e-4)


def test_passage_longer_than_the_context_is_published_unchanged(
    tmp_path, model_directory, embedder_directory, key_tokenizer
):
    texts = [*tiny.make_sentences(1, word_count=300), *tiny.make_sentences(1)]
    keys = make_keys(1, "kgw", key_tokenizer)
    tables = run_watermarker(tmp_path, keys, texts, model_directory, embedder_directory)
    assert tables["release"][0].text == texts[0]
    long_marking, short_marking = tables["markings"]
    assert long_marking.rewrites_kept == 0
    assert long_marking.rejections == ["too long for the model"]
    assert short_marking.rewrites_kept == 2
    assert short_marking.rejections == []


def test_key_for_a_different_tokenizer_is_rejected(tmp_path, model_directory, embedder_directory):
    with pytest.raises(WatershedError, match="the watermark would be undetectable"):
        run_watermarker(tmp_path, [KEY], ["text"], model_directory, embedder_directory)
