"""Matches keys with their ledgers, and loads the ledger data that an audit samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from watershed.auditing.canary_sample import load_canary_facts
from watershed.contracts.v1.tables_pb2 import CanaryFact, LedgerEntry, Pair, PairLogprobs, PairRole, Passage
from watershed.errors import WatershedError
from watershed.ledger.corrections import has_withdrawal_history, read_withdrawals
from watershed.ledger.database import read_header
from watershed.ledger.documents import read_first_label
from watershed.ledger.protocol import OwnerTestPlan, TwinTest
from watershed.ledger.snapshot import LedgerSnapshot, PassageSummary, sample_passages
from watershed.watermark.key import Key
from watershed.watermark.key_file import check_not_benchmark_key, read_keys

# Format version 1 tests this many released passages for the key's mark.
_RELEASE_SAMPLE_SIZE = 1000


@dataclass(frozen=True)
class Owner:
    """An owner's key, and the path of its ledger if one was specified."""

    key: Key
    ledger: Path | None


def read_owners(key_paths: Sequence[Path], ledger_paths: Sequence[Path]) -> list[Owner]:
    """Return an owner for each key in `key_paths`, with its ledger from `ledger_paths`, sorted by name."""
    keys = {key.fingerprint: key for key in read_keys(key_paths, [path.parent for path in ledger_paths])}
    ledgers: dict[str, Path] = {}
    for path in ledger_paths:
        header = read_header(path)
        if header.key_fingerprint not in keys:
            raise WatershedError(
                f"Key mismatch: the ledger {path} requires a different key, of owner {header.owner!r}. "
                "Pass that key with --key."
            )
        first_path = ledgers.setdefault(header.key_fingerprint, path)
        if not first_path.samefile(path):
            raise WatershedError(
                f"Duplicate ledgers {first_path} and {path} for the key of {header.owner!r}. "
                "Pass only the current ledger."
            )
    for key in keys.values():
        check_not_benchmark_key(key)
    owners = {key.owner: Owner(key, ledgers.get(fingerprint)) for fingerprint, key in keys.items()}
    if len(owners) < len(keys):
        raise WatershedError(
            f"Multiple keys have the same owner, got owners {sorted(key.owner for key in keys.values())}. "
            "Audit each key separately."
        )
    return [owners[name] for name in sorted(owners)]


@dataclass(frozen=True)
class StratumSample:
    """The pairs sampled from one stratum, with their log-probabilities under the rewriting model."""

    queries: int
    pairs: list[Pair] = field(default_factory=list)
    rewriter: list[PairLogprobs] = field(default_factory=list)


@dataclass(frozen=True)
class OwnerAuditData:
    """One owner's sampled data. Queries derive only from `originals`, `strata` and `canary_facts`."""

    key: Key
    plan: OwnerTestPlan
    originals: list[Passage] = field(default_factory=list)
    strata: list[StratumSample] = field(default_factory=list)
    coins: list[LedgerEntry] = field(default_factory=list)
    roles: list[PairRole] = field(default_factory=list)
    released: list[Passage] = field(default_factory=list)
    canary_facts: list[CanaryFact] = field(default_factory=list)
    # By pair id, the label of its first document and the time of its release.
    sources: dict[str, tuple[str, str | None]] = field(default_factory=dict)
    # Whether the ledger has ever withdrawn a document.
    has_withdrawal_history: bool = False
    # The ids of the sampled pairs that are left out because the audit stops at its futility check.
    skipped_ids: frozenset[str] = frozenset()

    @property
    def queried_pairs(self) -> list[Pair]:
        """The sampled pairs that may be sent to the suspect."""
        excluded_ids = self.skipped_ids.union(self.plan.withheld)
        return [pair for stratum in self.strata for pair in stratum.pairs if pair.id not in excluded_ids]

    def select_interim_pairs(self) -> "OwnerAuditData":
        """Return this data with only the pairs that precede the futility check, if it has one."""
        share = self.plan.interim_share or 1
        skipped_ids = frozenset(
            pair.id
            for stratum in self.strata
            for pair in stratum.pairs[math.ceil(share * len(stratum.pairs)) :]
        )
        coins = [entry for entry in self.coins if entry.id not in skipped_ids]
        return replace(self, coins=coins, skipped_ids=skipped_ids)


def make_untested_owner(owner: Owner, note: str = "No ledger was given for this key.") -> OwnerAuditData:
    """Return `OwnerAuditData` for `owner` with no exact test, and with `note` as the reason."""
    return OwnerAuditData(
        owner.key, OwnerTestPlan(owner=owner.key.owner, key=owner.key.fingerprint, note=note)
    )


def get_min_queries_per_pair(key: Key, twin_test: TwinTest | None) -> int:
    """Return the number of queries that `twin_test` needs to test one pair of `key`."""
    # One next-word prompt serves both twins of a site.
    return 1 if key.uses_sites and twin_test != "twin_logprob" else 2


def sample_strata(snapshot: LedgerSnapshot, plan: OwnerTestPlan) -> list[list[PassageSummary]]:
    """Return the pairs that `plan` samples from `snapshot`, with a list for each stratum."""
    passages = snapshot.list_passages(plan.seals)
    starts = [0, *(stratum.end for stratum in plan.effective_strata)]
    queries_per_pair = get_min_queries_per_pair(snapshot.ledger.key, plan.twin_test)
    return [
        sample_passages(passages[start : stratum.end], stratum.queries // queries_per_pair, min_rewrites=2)
        for start, stratum in zip(starts, plan.effective_strata, strict=False)
    ]


def load_owner_data(
    snapshot: LedgerSnapshot, plan: OwnerTestPlan, *, with_release: bool = False
) -> OwnerAuditData:
    """Load the sample of `plan` from `snapshot`, and with `with_release` a sample of the released text."""
    data = OwnerAuditData(
        snapshot.ledger.key,
        plan,
        canary_facts=load_canary_facts(snapshot, plan),
        has_withdrawal_history=has_withdrawal_history(snapshot.ledger),
    )
    owner = plan.owner
    passages = snapshot.list_passages(plan.seals)[: plan.passages]
    for record in map(snapshot.load_record, sample_passages(passages, plan.prompts, min_rewrites=0)):
        data.originals.append(Passage(id=record.id, owner=owner, text=record.original))
    if with_release and plan.prompts:
        release_sample = sample_passages(passages, _RELEASE_SAMPLE_SIZE, min_rewrites=1)
        for record in map(snapshot.load_record, release_sample):
            data.released.append(Passage(id=record.id, owner=owner, text=record.released_text))
    _load_pairs(snapshot, data)
    return data


def _load_pairs(snapshot: LedgerSnapshot, data: OwnerAuditData) -> None:
    """Fill the strata, sources, roles and coins of `data` with the pairs that its plan samples."""
    plan = data.plan
    owner = plan.owner
    withheld_ids = set(plan.withheld)
    withdrawals = read_withdrawals(snapshot.ledger)
    timestamps = {release.passage.id: release.timestamp for release in snapshot.releases}
    samples = zip(plan.effective_strata, sample_strata(snapshot, plan), strict=True)
    for index, (stratum, summaries) in enumerate(samples):
        sample = StratumSample(stratum.queries)
        data.strata.append(sample)
        window = min((end for end in plan.windows if end >= stratum.end), default=0)
        adaptive = bool(plan.seals) and index > 0
        for record in map(snapshot.load_record, summaries):
            first, second = record.rewrites
            first_logprobs, second_logprobs = record.logprobs
            sample.pairs.append(Pair(id=record.id, owner=owner, first=first, second=second))
            sample.rewriter.append(
                PairLogprobs(id=record.id, owner=owner, first=first_logprobs, second=second_logprobs)
            )
            data.sources[record.id] = (
                read_first_label(snapshot.ledger, record.id, withdrawals),
                timestamps.get(record.id),
            )
            data.roles.append(
                PairRole(
                    id=record.id,
                    owner=owner,
                    window=window,
                    withheld=record.id in withheld_ids,
                    adaptive=adaptive,
                )
            )
            data.coins.append(
                LedgerEntry(
                    id=record.id,
                    owner=owner,
                    first=first,
                    second=second,
                    first_published=record.published == 0,
                    nonce=record.nonce,
                    key_fingerprint=plan.key,
                )
            )
