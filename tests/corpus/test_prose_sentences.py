"""Tests of sentence splitting."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from watershed.corpus.sentences import find_sentences, split_sentences


@pytest.mark.parametrize(
    "expected",
    [
        ["It was sold to Acme Corp. Asia on Sept. 9.", "Prof. Ito and Ms. Rao objected."],
        ["It opens at 9 a.m. Friday in Ft. Myers.", "Why?", "Nobody knows."],
        ["Caf\u00e9 \U0001f600 shut it.", "\u201cWe will reopen."],
        ["The bridge over the river was closed again."] * 300,
    ],
)
def test_text_is_split_only_at_sentence_ends(expected):
    assert split_sentences(" ".join(expected)) == expected


@given(st.lists(st.sampled_from(["Go", "on", ".", "?", " ", "  ", "\n\n", '"', "\u201c", "(", "\u00e9"])))
def test_sentences_partition_the_words(fragments):
    text = "".join(fragments)
    assert [word for start, end in find_sentences(text) for word in text[start:end].split()] == text.split()
