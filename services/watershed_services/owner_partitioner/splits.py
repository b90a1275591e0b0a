"""Chooses owners, members and splits from passage ids and word counts, without the texts."""

import hashlib
import heapq
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from watershed.contracts.v1.stages_pb2 import PartitionParams
from watershed.errors import WatershedError, format_suggestion
from watershed_services.owner_partitioner.sources import SourcePassage

# Maps each passage id to its word count.
Pool = dict[str, int]


@dataclass(frozen=True)
class Splits:
    """The passage ids of each split, in random order. `train` and `held_out` are keyed by owner."""

    train: dict[str, list[str]]
    held_out: dict[str, list[str]]
    background: list[str]
    # The owners whose passages are excluded from training.
    non_members: set[str]


def deduplicate_by_owner(passages: Iterable[SourcePassage], counts: Counter[str]) -> dict[str, Pool]:
    """Return the pool of each owner's distinct `passages`, and add the dropped passages to `counts`.

    A passage that two owners share is evidence for neither, and is dropped.
    """
    pools_by_owner: dict[str, Pool] = defaultdict(dict)
    # The pool that contains each id, or None once the id has been dropped.
    pools_by_id: dict[str, Pool | None] = {}
    for passage in passages:
        owner_pool = pools_by_owner[passage.owner]
        if passage.id not in pools_by_id:
            pools_by_id[passage.id] = owner_pool
            owner_pool[passage.id] = passage.word_count
            continue
        counts["duplicates"] += 1
        containing_pool = pools_by_id[passage.id]
        if containing_pool is owner_pool:
            # The minimum does not depend on the order of the duplicates.
            owner_pool[passage.id] = min(passage.word_count, owner_pool[passage.id])
        elif containing_pool is not None:
            counts["shared by owners"] += 1
            del containing_pool[passage.id]
            pools_by_id[passage.id] = None
    return {owner: pool for owner, pool in pools_by_owner.items() if pool}


def choose_splits(
    pools_by_owner: Mapping[str, Pool], params: PartitionParams, background_pool: Pool | None = None
) -> Splits:
    """Sample the owners, the non-members and the splits that `params` specifies from `pools_by_owner`.

    Background passages come from `background_pool`, or from the rest of the corpus if it is None. They never
    include a passage of a chosen owner.
    """
    if params.owners.by == "synthetic":
        ids_by_owner, owned_pool = _sample_synthetic_owners(pools_by_owner.get("", {}), params)
    else:
        ids_by_owner, owned_pool = _sample_labeled_owners(pools_by_owner, params)
    non_members = _choose_non_members(list(ids_by_owner), params)
    train = {owner: ids[: params.splits.train] for owner, ids in ids_by_owner.items()}
    held_out = {owner: ids[params.splits.train :] for owner, ids in ids_by_owner.items()}

    unowned_pool: Pool = {}
    if params.splits.background or params.splits.background_share:
        pools = pools_by_owner.values() if background_pool is None else [background_pool]
        unowned_pool = {
            passage_id: word_count
            for pool in pools
            for passage_id, word_count in pool.items()
            if passage_id not in owned_pool
        }
    members = train.keys() - non_members
    member_word_count = sum(owned_pool[passage_id] for owner in members for passage_id in train[owner])
    background = _sample_background(unowned_pool, member_word_count, params)
    return Splits(train=train, held_out=held_out, background=background, non_members=non_members)


def _sample_items(items: Iterable[str], count: int, seed: int) -> list[str]:
    """Return a random sample of `count` items that does not depend on the order of `items`."""
    return heapq.nsmallest(count, items, key=lambda item: hashlib.sha256(f"{seed} {item}".encode()).digest())


def _sample_synthetic_owners(pool: Pool, params: PartitionParams) -> tuple[dict[str, list[str]], Pool]:
    """Divide a sample of `pool` among the owners. Return each owner's ids, and the pool of all of them."""
    owners = list(params.owners.names) or [f"owner-{index + 1}" for index in range(params.owners.count)]
    count_per_owner = params.splits.train + params.splits.held_out
    total_count = count_per_owner * len(owners)
    _check_pool_size(pool, total_count, "The corpus", "the splits need")
    ids = _sample_items(pool, total_count, params.seed)
    ids_by_owner = {
        owner: ids[index * count_per_owner : (index + 1) * count_per_owner]
        for index, owner in enumerate(owners)
    }
    return ids_by_owner, {passage_id: pool[passage_id] for passage_id in ids}


def _sample_labeled_owners(
    pools_by_owner: Mapping[str, Pool], params: PartitionParams
) -> tuple[dict[str, list[str]], Pool]:
    """Sample each chosen owner's pool. Return each owner's sampled ids, and the union of the full pools."""
    count_per_owner = params.splits.train + params.splits.held_out
    ids_by_owner = {}
    owned_pool: Pool = {}
    for owner in _choose_owners(pools_by_owner, params.owners):
        pool = pools_by_owner[owner]
        _check_pool_size(pool, count_per_owner, f"The owner {owner!r}", "train and held_out need")
        ids_by_owner[owner] = _sample_items(pool, count_per_owner, params.seed)
        owned_pool.update(pool)
    return ids_by_owner, owned_pool


def _choose_owners(pools_by_owner: Mapping[str, Pool], config: PartitionParams.Owners) -> list[str]:
    """Return `config.names`, or if it is empty the `config.count` owners with the most passages."""
    known_owners = (owner for owner in pools_by_owner if owner)
    ranked_owners = sorted(known_owners, key=lambda owner: (-len(pools_by_owner[owner]), owner))
    _check_owner_names(config.names, ranked_owners, "has no passage within the word limits")
    if len(ranked_owners) < config.count:
        raise WatershedError(
            f"`owners.count` is {config.count}, but the column {config.column!r} gives {len(ranked_owners)} "
            "owners with passages within the word limits. Decrease `owners.count`, or widen the range from "
            "`corpus.min_words` to `corpus.max_words`."
        )
    return list(config.names) or ranked_owners[: config.count]


def _choose_non_members(owners: Sequence[str], params: PartitionParams) -> set[str]:
    named_owners = params.owners.non_member_names
    _check_owner_names(named_owners, owners, "in `owners.non_members` is not one of the run's owners")
    return {*named_owners, *_sample_items(owners, params.owners.non_member_count, params.seed)}


def _sample_background(pool: Pool, member_word_count: int, params: PartitionParams) -> list[str]:
    """Sample `params.splits.background` passages from `pool`, or enough to reach `background_share`."""
    share = params.splits.background_share
    if not share:
        _check_pool_size(pool, params.splits.background, "The background corpus", "background needs")
        return _sample_items(pool, params.splits.background, params.seed)
    required_word_count = math.ceil(member_word_count * share / (1 - share))
    available_word_count = sum(pool.values())
    if available_word_count < required_word_count:
        raise WatershedError(
            f"`splits.background_share` of {share:g} requires {required_word_count:,} background words, but "
            f"the background corpus has {available_word_count:,} within the word limits. Decrease "
            "`splits.background_share`, or set `background` to a larger corpus."
        )
    max_passage_count = required_word_count // min(pool.values()) + 1
    ids = _sample_items(pool, max_passage_count, params.seed)
    cumulative_word_counts = list(accumulate(pool[passage_id] for passage_id in ids))
    return ids[: bisect_left(cumulative_word_counts, required_word_count) + 1]


def _check_owner_names(names: Sequence[str], valid_names: Sequence[str], problem: str) -> None:
    for name in names:
        if name not in valid_names:
            raise WatershedError(f"The owner {name!r} {problem}. {format_suggestion(name, valid_names)}")


def _check_pool_size(pool: Pool, required_count: int, pool_description: str, requirement: str) -> None:
    if len(pool) < required_count:
        raise WatershedError(
            f"{pool_description} has {len(pool):,} distinct passages within the word limits, but "
            f"{requirement} {required_count:,}. Decrease the sizes in `splits`, or widen the range from "
            "`corpus.min_words` to `corpus.max_words`."
        )
