"""Fixtures that call `watershed.mark`. Those defined here use a rewriting key."""

import secrets
from random import Random

import pytest

import watershed
from tests.support import tiny
from tests.support.owner_fixtures import marker, owner, seeded_owner  # noqa: F401
from tests.support.rewriting import StubRewriter
from watershed_services.watermarker import stage


@pytest.fixture(autouse=True)
def _seeded_secrets(monkeypatch):
    monkeypatch.setattr(secrets, "token_bytes", Random(0).randbytes)


@pytest.fixture
def key_path(tmp_path, model_directory):
    return watershed.keygen("Ash", tmp_path / "keys", model=str(model_directory), scheme="unigram")[0]


@pytest.fixture
def mark(tmp_path, key_path, embedder_directory, monkeypatch):
    """A function that calls `watershed.mark` in `tmp_path`, after writing any `texts` as the corpus."""
    monkeypatch.setattr(stage, "ChatRewriter", StubRewriter)
    monkeypatch.setattr(stage, "find_entailment_faults", lambda _, originals, __: [None] * len(originals))
    monkeypatch.setattr(StubRewriter, "request_count", 0)

    def run_mark(
        texts=(), corpus="corpus.jsonl", out="release.jsonl", ledger="ash.ledger", key=key_path, **options
    ):
        if texts:
            tiny.write_jsonl(tmp_path / corpus, ({"text": text} for text in texts))
        return watershed.mark(
            tmp_path / corpus,
            key,
            tmp_path / out,
            tmp_path / ledger,
            embedder=str(embedder_directory),
            entailment_model=str(embedder_directory),
            quiet=True,
            **({"unreviewed": True} | options),
        )

    return run_mark
