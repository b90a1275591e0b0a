"""Tests of the owner-partitioner stage."""

from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import tiny
from tests.support.stages import run_stage
from tests.support.toy import TOKENIZER
from watershed import WatershedError
from watershed.common.parquet import read_rows
from watershed.contracts.v1.stages_pb2 import PartitionParams
from watershed.contracts.v1.tables_pb2 import Passage, Prompt
from watershed.corpus.domains import get_registered_domain
from watershed.corpus.sentences import group_sentences

DOCUMENT_COUNTS = {"a": 12, "b": 11, "c": 10, "d": 9}
ROWS = [
    {"text": text, "owner": owner, "url": f"https://www.{owner}.co.uk/{index}"}
    for seed, (owner, document_count) in enumerate(DOCUMENT_COUNTS.items())
    for index, text in enumerate(tiny.make_sentences(document_count, seed))
]
SPLITS = ("train", "held_out", "background")


@pytest.fixture(scope="module")
def run_partitioner(tmp_path_factory):
    """A function that runs the stage on `rows`, and returns its summary and its tables by name."""

    def run(rows=ROWS, seed=0, splits=None, background_texts=None, **owners):
        directory = tmp_path_factory.mktemp("partition")
        (directory / "in/corpus").mkdir(parents=True)
        (directory / "in/tokenizer.json").write_bytes(TOKENIZER.data)
        tiny.write_jsonl(directory / "in/corpus/a.jsonl", rows)
        params = PartitionParams(
            corpus={"text_column": "text", "unit": "document", "min_words": 5, "max_words": 20},
            owners={"by": "column", "column": "owner", "count": 3, "non_member_count": 1} | owners,
            splits={"train": 6, "held_out": 2} | (splits or {"background": 4}),
            audit_prompts=5,
            prompt_tokens=3,
            shard_size=7,
            seed=seed,
        )
        if background_texts:
            (directory / "in/background").mkdir()
            background_rows = ({"text": text} for text in background_texts)
            tiny.write_jsonl(directory / "in/background/b.jsonl", background_rows)
            params.background.CopyFrom(params.corpus)
        summary = run_stage("owner-partitioner", params, directory)
        tables = {name: read_rows(directory / "out" / name, Passage) for name in SPLITS}
        tables["prompts"] = read_rows(directory / "out/prompts", Prompt)
        return summary, tables

    return run


@pytest.mark.parametrize(
    ("owners", "expected_names"),
    [
        ({}, ["a", "b", "c"]),
        ({"names": ["d", "a", "b"]}, ["d", "a", "b"]),
        ({"by": "domain", "column": "url"}, ["a.co.uk", "b.co.uk", "c.co.uk"]),
        ({"by": "synthetic"}, ["owner-1", "owner-2", "owner-3"]),
    ],
)
def test_owners_and_split_sizes_follow_the_params(run_partitioner, owners, expected_names):
    summary, tables = run_partitioner(**owners)
    assert [owner.name for owner in summary.owners] == expected_names
    assert len([owner for owner in summary.owners if owner.member]) == 2
    assert len(tables["train"]) == 18
    assert len(tables["held_out"]) == 6
    assert len(tables["background"]) == 4
    assert {row.owner for row in tables["background"]} == {""}


@settings(max_examples=15)
@given(st.integers(0, 1000), st.sampled_from(["column", "synthetic"]))
def test_splits_are_deduplicated_and_independent_of_row_order(run_partitioner, seed, owners_by):
    duplicate_rows = [row | {"text": row["text"].upper() + "!"} for row in ROWS]
    rows = ROWS + duplicate_rows
    summary, tables = run_partitioner(rows, seed, by=owners_by)
    texts = [row.text.lower().strip("!") for name in SPLITS for row in tables[name]]
    assert len(set(texts)) == len(texts)
    assert summary.counts["duplicates"] == len(ROWS)
    shuffled_rows = Random(seed).sample(rows, len(rows))
    _, shuffled_tables = run_partitioner(shuffled_rows, seed, by=owners_by)
    assert shuffled_tables == tables


def test_filtered_passages_are_dropped_and_counted(run_partitioner):
    filtered_rows = [
        {"text": "too short", "owner": "a"},
        {"text": "long " * 21, "owner": "a"},
        {"text": "all owners print this line", "owner": "a"},
        {"text": "all owners print this line", "owner": "b"},
    ]
    summary, tables = run_partitioner(ROWS + filtered_rows)
    assert summary.counts["too short"] == 1
    assert summary.counts["too long"] == 1
    assert summary.counts["shared by owners"] == 1
    _, expected_tables = run_partitioner()
    assert tables == expected_tables


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_background_reaches_its_word_share_and_excludes_owner_passages(run_partitioner, share):
    words_per_passage = 6
    unowned_texts = tiny.make_sentences(300, seed=9, word_count=words_per_passage)
    owned_texts = [row["text"] for row in ROWS if row["owner"] != "d"]
    _, tables = run_partitioner(
        splits={"background_share": share}, background_texts=unowned_texts + owned_texts
    )
    word_counts = [len(row.text.split()) for row in tables["background"]]

    def compute_share(background_word_count):
        # Two members have 6 training passages of 12 words each.
        return background_word_count / (background_word_count + 2 * 6 * 12)

    assert compute_share(sum(word_counts)) >= share
    assert compute_share(sum(word_counts) - words_per_passage) <= share
    assert set(word_counts) == {words_per_passage}


def test_owner_volumes_include_filtered_documents(run_partitioner):
    short_rows = [{"text": "too short", "owner": "e"}] * 20
    summary, _ = run_partitioner(ROWS + short_rows)
    assert dict(summary.volumes) == {"e": 20, "a": 12, "b": 11, "c": 10, "d": 9}


@given(
    st.lists(st.sampled_from(["Mr.", "Li", "said", "yes.", "U.S.", "Why?", '"No."', "\n"]), max_size=40),
    st.integers(1, 9),
)
def test_sentence_groups_preserve_words_and_do_not_split_at_abbreviations(words, min_words):
    text = " ".join(words)
    groups = list(group_sentences(text, min_words))
    assert " ".join(groups).split() == text.split()
    assert all(len(group.split()) >= min_words for group in groups[:-1])
    if "\n" not in words:
        assert not any(group.endswith(("Mr.", "U.S.")) for group in groups[:-1])


@pytest.mark.parametrize(
    ("held_out", "split", "expected_count"), [(False, "train", 15), (True, "held_out", 6)]
)
def test_prompts_are_prefixes_of_the_originals(run_partitioner, held_out, split, expected_count):
    _, tables = run_partitioner()
    prefixes = {(row.owner, " ".join(row.text.split()[:3])) for row in tables[split]}
    prompts = [(row.owner, row.prompt) for row in tables["prompts"] if row.held_out == held_out]
    assert len(prompts) == expected_count
    assert set(prompts) <= prefixes


@pytest.mark.parametrize(
    ("rows", "owners", "message"),
    [
        (ROWS, {"names": ["a", "B"]}, "Did you mean 'b'"),
        (ROWS, {"count": 5}, "gives 4 owners"),
        (ROWS, {"non_member_names": ["d"]}, "not one of the run's owners"),
        (ROWS[5:], {"names": ["a", "b"]}, "'a' has 7 distinct passages"),
        (ROWS, {"count": 4}, "background needs 4"),
    ],
)
def test_insufficient_corpus_error_names_the_cause(run_partitioner, rows, owners, message):
    with pytest.raises(WatershedError, match=message):
        run_partitioner(rows, **owners)


@pytest.mark.parametrize(
    ("url", "expected_domain"),
    [
        ("HTTP://News.BBC.co.uk:80/a?b=c.com", "bbc.co.uk"),
        ("example.com/page", "example.com"),
        ("https://ash.blogspot.com", "ash.blogspot.com"),
        ("not a url", ""),
    ],
)
def test_url_maps_to_its_registered_domain(url, expected_domain):
    assert get_registered_domain(url) == expected_domain
