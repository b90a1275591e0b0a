"""Tests of the sentence embedder."""

import numpy as np
import pytest

from tests.support import tiny
from watershed.contracts.v1.stages_pb2 import ModelRef
from watershed.engine.embedder import get_shared_embedder


def test_embedding_depends_on_the_end_of_a_long_text(embedder_directory):
    prefix, first_suffix, second_suffix = tiny.make_sentences(3, word_count=200)
    embedder = get_shared_embedder(ModelRef(name=str(embedder_directory)))
    vectors = embedder([prefix + first_suffix, prefix + second_suffix, "a"])
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1)
    assert np.abs(vectors[0] - vectors[1]).max() > 1e-3
