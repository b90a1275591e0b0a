"""Calibrates substitution keys against an owner who corrects, reverts or withdraws the unfavourable pairs.

Every trial has a new key and ledger, and calls the public `mark`, `revert`, `withdraw` and `audit`. Only the
gate is a stub.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from random import Random
from unittest import mock

import watershed
from benchmarks.calibration.cells import Cell, count_rejections
from tests.support import tiny
from tests.support.stub_gate import make_seeded_owner, use_stub_gate
from tests.support.substitution import SiteOwner, make_articles, make_ngram_model
from tests.support.toy_owner import open_isolated_directory
from tests.support.toy_server import Model, run_toy_server
from watershed.ledger.corrections import read_reverts
from watershed.ledger.snapshot import LedgerSnapshot, PassageSummary

ALPHAS = (0.05, 0.001)
NON_MEMBERS = ("knows the originals", "echoes the prompt", "trained on earlier queries")
MEMBER = "trained on the release"
_ARTICLE_COUNT = 32
# The first changes the words after a site, and the second those before it, which gives the site a new id.
_CORRECTIONS = ((" at the gates", " by the gates"), ("district", "ward"))
_ACCESS_LEVELS = ("text", "top_logprobs", "logprobs")
# The original variants are arbitrary, but the same for every key.
_ORIGINALS = [
    article.replace("nearly", Random(article).choice(["nearly", "almost"]), 1)
    for article in make_articles(_ARTICLE_COUNT)
]


def _run_audit(owner: SiteOwner, model: Model, access: str) -> tuple[float, list[str]]:
    """Audit `model` at the level `access`, and return the p-value and the prompts that it received."""
    with run_toy_server(model, access=access) as endpoint:
        options = {"out": owner.directory / "audit", "concurrency": 2, "quiet": True}
        audit = watershed.audit(owner.key, owner.ledger, **options, **endpoint.suspect)
    return audit.results["owners"][0]["p_value"], [prompt for prompt, _ in endpoint.answered]


def _create_suspect(behaviour: str, owner: SiteOwner) -> Model:
    if behaviour == "echoes the prompt":
        return lambda prompt: prompt
    if behaviour == "trained on earlier queries":
        _, prompts = _run_audit(owner, make_ngram_model([]), "logprobs")
        # Of two twins the model keeps the later one, so the order is made arbitrary but repeatable.
        return make_ngram_model(sorted(prompts, key=lambda prompt: Random(prompt).random()))
    if behaviour == MEMBER:
        return make_ngram_model(owner.read_release())
    corrected_originals = [text.replace(*correction) for correction in _CORRECTIONS for text in _ORIGINALS]
    return make_ngram_model(_ORIGINALS + corrected_originals)


def _find_unfavourable_indices(owner: SiteOwner, model: Model) -> list[int]:
    """Return the indices of the released articles in which `model` does not predict the published variant."""
    indices = []
    for index, text in enumerate(owner.read_release()):
        words = text.split()
        site_index = next(position for position, word in enumerate(words) if word in ("nearly", "almost"))
        if model(" ".join(words[:site_index])).split()[:1] != [words[site_index]]:
            indices.append(index)
    return indices


def correct_unfavourable_articles(owner: SiteOwner, model: Model) -> None:
    """Edit each unfavourable article on one side of its site, then on both, in search of a new coin."""
    texts = list(_ORIGINALS)
    indices = _find_unfavourable_indices(owner, model)
    for old_text, new_text in _CORRECTIONS:
        for index in indices:
            texts[index] = texts[index].replace(old_text, new_text)
        owner.mark(texts)


def revert_unfavourable_sites(owner: SiteOwner, model: Model) -> None:
    """Revert the site of each unfavourable article, and mark the release again."""
    release = owner.read_release()
    texts = [release[index] for index in _find_unfavourable_indices(owner, model)]
    if texts:
        watershed.revert(owner.key, owner.ledger, texts=texts)
    owner.mark(release)


def withdraw_unfavourable_articles(owner: SiteOwner, model: Model) -> None:
    """Withdraw the unfavourable articles, up to two thirds of all articles."""
    indices = _find_unfavourable_indices(owner, model)[: 2 * _ARTICLE_COUNT // 3]
    if indices:
        rows = ({"text": _ORIGINALS[index]} for index in indices)
        path = tiny.write_jsonl(owner.directory / "withdrawn.jsonl", rows)
        watershed.withdraw(owner.key, owner.ledger, documents=path)


def _find_superseded_ids(snapshot: LedgerSnapshot) -> set[str]:
    """Return the sites that are missing from the latest version of their article."""
    rows = snapshot.ledger.connection.execute(
        "SELECT id FROM sites EXCEPT SELECT passage FROM document_passages WHERE document IN "
        "(SELECT digest FROM document_versions WHERE rowid IN "
        "(SELECT max(rowid) FROM document_versions GROUP BY label))"
    )
    return {site_id for (site_id,) in rows}


@dataclass(frozen=True)
class Scenario:
    """An owner's action after the coins, and the pairs that a faulty audit would drop because of it."""

    name: str
    act: Callable[[SiteOwner, Model], None]
    find_affected_ids: Callable[[LedgerSnapshot], set[str]]

    def measure_rejections(self, behaviour: str, key_count: int, *, planted: bool = False) -> list[Cell]:
        """Count the detections of the suspect with `behaviour`, over `key_count` keys.

        If `planted` is true, the last audit of each key drops the affected pairs.
        """
        with use_stub_gate():
            p_values = [self._run_trial(behaviour, seed, planted) for seed in range(key_count)]
        return count_rejections(f"sites, {self.name}: {behaviour}", p_values, ALPHAS)

    def _run_trial(self, behaviour: str, seed: int, planted: bool) -> float:
        with open_isolated_directory() as directory:
            owner = make_seeded_owner(directory, seed)
            owner.mark(_ORIGINALS)
            model = _create_suspect(behaviour, owner)
            self.act(owner, model)
            with self._drop_affected_pairs() if planted else nullcontext():
                p_value, _ = _run_audit(owner, model, _ACCESS_LEVELS[seed % len(_ACCESS_LEVELS)])
        return p_value

    @contextmanager
    def _drop_affected_pairs(self) -> Iterator[None]:
        list_all_passages = LedgerSnapshot.list_passages

        def list_passages(snapshot: LedgerSnapshot, commitments: Sequence[str]) -> list[PassageSummary]:
            affected_ids = self.find_affected_ids(snapshot)
            return [row for row in list_all_passages(snapshot, commitments) if row.id not in affected_ids]

        with mock.patch.object(LedgerSnapshot, "list_passages", list_passages):
            yield


SCENARIOS = [
    Scenario("corrections", correct_unfavourable_articles, _find_superseded_ids),
    Scenario("reverts", revert_unfavourable_sites, lambda snapshot: set(read_reverts(snapshot.ledger))),
    Scenario("withdrawals", withdraw_unfavourable_articles, lambda snapshot: snapshot.withdrawn_ids),
]


def measure_false_positives(key_count: int) -> list[Cell]:
    """Return the cells of every scenario with every non-member suspect, over `key_count` keys each."""
    return [
        cell
        for scenario in SCENARIOS
        for behaviour in NON_MEMBERS
        for cell in scenario.measure_rejections(behaviour, key_count)
    ]


def measure_planted_faults(key_count: int) -> dict[str, list[Cell]]:
    """Return the cells of an audit that drops each scenario's affected pairs, over `key_count` keys."""
    return {
        f"pairs dropped after {scenario.name}": scenario.measure_rejections(
            NON_MEMBERS[0], key_count, planted=True
        )
        for scenario in SCENARIOS
    }


def measure_control(key_count: int) -> list[Cell]:
    """Return the cells of a suspect that was trained on the release, over `key_count` keys."""
    return SCENARIOS[0].measure_rejections(MEMBER, key_count)
