"""Fixtures for an owner who has a substitution key. A `conftest.py` imports those that it needs."""

import pytest

import watershed
from tests.support.stub_gate import make_seeded_owner, use_stub_gate
from tests.support.substitution import make_site_owner


@pytest.fixture
def owner(tmp_path, model_directory):
    """An owner whose gate runs a random model, and accepts every site."""
    return make_site_owner(tmp_path, model_directory)


@pytest.fixture
def seeded_owner(tmp_path):
    """An owner whose coins are the same in every run, and whose gate is a stub."""
    with use_stub_gate():
        yield make_seeded_owner(tmp_path)


@pytest.fixture
def marker(owner):
    return watershed.Marker(owner.key, owner.ledger)
