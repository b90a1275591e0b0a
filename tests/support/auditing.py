"""Fixtures and helpers for auditing a toy model, which is fast and allows fault injection.

test_real_models.py audits real models.
"""

import secrets
import shutil
import sqlite3
from contextlib import ExitStack, closing
from dataclasses import replace
from random import Random

import pytest

import watershed
from tests.support.toy_owner import make_owner
from tests.support.toy_server import is_public_text, run_toy_server
from watershed_services.generator.backends import endpoint as endpoint_module


@pytest.fixture
def seeded_audits(monkeypatch):
    """Make the random bytes of keys and audits deterministic, and shorten retry delays."""
    monkeypatch.setattr(endpoint_module, "_INITIAL_RETRY_DELAY_SECONDS", 0.001)
    monkeypatch.setattr(secrets, "token_bytes", Random(0).randbytes)


@pytest.fixture
def ash(tmp_path, seeded_audits):
    return make_owner(tmp_path, "Ash")


@pytest.fixture
def birch(tmp_path, seeded_audits):
    return make_owner(tmp_path, "Birch")


@pytest.fixture
def start_toy_server(seeded_audits):
    """Provide a function that starts a toy server for a model. The servers stop at test teardown."""
    with ExitStack() as stack:
        yield lambda model, **options: stack.enter_context(run_toy_server(model, **options))


@pytest.fixture
def audit(tmp_path, seeded_audits):
    """Provide a function that audits `endpoint`, or the suspect in `options`, and returns the results."""

    def run_audit(endpoint, *owners, **options):
        defaults = {"out": tmp_path / "out", "max_queries": 170 * len(owners), "quiet": True}
        suspect_options = endpoint.suspect if endpoint else {}
        keys = [owner.key for owner in owners]
        ledgers = [owner.ledger for owner in owners]
        return watershed.audit(keys, ledgers, **suspect_options, **(defaults | options)).results

    return run_audit


def copy_owner(owner, directory):
    """Return `owner` with copies of its key and ledger in `directory`."""
    shutil.copytree(owner.key.parent, directory / "keys")
    ledger = shutil.copyfile(owner.ledger, directory / owner.ledger.name)
    return replace(owner, key=directory / "keys" / owner.key.name, ledger=ledger)


def execute_sql(path, *statements):
    """Execute and commit `statements` on the SQLite database at `path`."""
    with closing(sqlite3.connect(path)) as connection, connection:
        for statement in statements:
            connection.execute(statement)


def get_sent_prompts(endpoint):
    """Return the prompts that `endpoint` answered, excluding the probe and the controls."""
    return [prompt for prompt, _ in endpoint.answered if not is_public_text(prompt)]


def get_verdicts(results):
    """Return the verdict of each owner in `results`."""
    return [row["verdict"] for row in results["owners"]]


def get_test_names(results):
    """Return the names of the first owner's tests in `results`."""
    return [test["name"] for test in results["owners"][0]["tests"]]
