"""The entry point of the owner-partitioner stage."""

import math
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path

from watershed.common.parquet import Row, read_rows, write_rows
from watershed.common.tokenizer import KeyTokenizer
from watershed.contracts.v1.stages_pb2 import PartitionParams
from watershed.contracts.v1.tables_pb2 import CodeTests, Pair, PairLogprobs, Passage, Prompt
from watershed.contracts.v1.task_pb2 import Owner, Summary
from watershed.execution.stage import StageContext
from watershed_services.owner_partitioner.adoption import adopt_release, adopt_responses
from watershed_services.owner_partitioner.prompts import make_prompts, make_twin_prompts
from watershed_services.owner_partitioner.sources import CorpusStatistics, read_passages
from watershed_services.owner_partitioner.splits import Splits, choose_splits, deduplicate_by_owner
from watershed_services.owner_partitioner.spool import PassageSpool

# Limits on the document counts by owner in the stage's summary.
_MAX_SUMMARY_OWNERS = 50
_MAX_OWNER_NAME_CHARACTERS = 200


def run(params: PartitionParams, context: StageContext) -> Summary:
    """Run the operation that `params` selects on the inputs of `context`. The default splits a corpus."""
    match params.WhichOneof("operation"):
        case "adopt_release":
            return adopt_release(context)
        case "adopt_responses":
            return adopt_responses(context)
        case "prompt_originals" | "prompt_pairs" | "prompt_sites":
            return _write_audit_prompts(params, context)
    return _split_corpus(params, context)


def _split_corpus(params: PartitionParams, context: StageContext) -> Summary:
    """Choose the splits in one pass over the corpus, and collect their texts in a second pass.

    At most one shard of text is in memory at any time.
    """
    read_corpus = partial(read_passages, params.corpus, context.inputs / "corpus", params.owners)
    read_background = partial(read_passages, params.background, context.inputs / "background")
    statistics = CorpusStatistics()
    pools_by_owner = deduplicate_by_owner(read_corpus(statistics), statistics.counts)
    background_pool = None
    if params.HasField("background"):
        background_pool = deduplicate_by_owner(read_background(), Counter()).get("", {})
    splits = choose_splits(pools_by_owner, params, background_pool)
    context.progress(0.5)

    owner_passage_ids = set(chain(*splits.train.values(), *splits.held_out.values()))
    background_ids = set(splits.background)
    # The spool is on the output disk, because the system's temporary directory may be backed by memory.
    with tempfile.TemporaryFile(dir=context.outputs) as file:
        spool = PassageSpool(file)
        if background_pool is None:
            spool.add_passages(read_corpus(), owner_passage_ids | background_ids)
        else:
            spool.add_passages(read_corpus(), owner_passage_ids)
            spool.add_passages(read_background(), background_ids)
        statistics.counts.update(_write_splits(splits, spool, params, context))
        _write_split_prompts(splits, spool, params, context)
        if params.corpus.layout not in ("", "text"):
            _write_code_tests(splits, spool, params, context)
    return _summarize_splits(splits, statistics)


def _summarize_splits(splits: Splits, statistics: CorpusStatistics) -> Summary:
    owners = [
        Owner(
            name=owner,
            member=owner not in splits.non_members,
            train_passages=len(splits.train[owner]),
            held_out_passages=len(splits.held_out[owner]),
        )
        for owner in splits.train
    ]
    document_counts = statistics.document_counts_by_owner
    known_owners = (owner for owner in document_counts if owner)
    ranked_owners = sorted(known_owners, key=lambda owner: (-document_counts[owner], owner))
    volumes = {
        owner[:_MAX_OWNER_NAME_CHARACTERS]: document_counts[owner]
        for owner in ranked_owners[:_MAX_SUMMARY_OWNERS]
    }
    return Summary(counts=statistics.counts, owners=owners, volumes=volumes)


def _load_passages(spool: PassageSpool, ids_by_owner: Mapping[str, Sequence[str]]) -> Iterator[Passage]:
    for owner, ids in ids_by_owner.items():
        for passage_id in ids:
            yield Passage(id=passage_id, owner=owner, text=spool[passage_id].text)


def _write_splits(
    splits: Splits, spool: PassageSpool, params: PartitionParams, context: StageContext
) -> dict[str, int]:
    """Write the passages of each of `splits`, and return the split sizes by summary key."""
    ids_by_split = {"train": splits.train, "held_out": splits.held_out, "background": {"": splits.background}}
    counts = {}
    for split_name, ids_by_owner in ids_by_split.items():
        passage_count = sum(map(len, ids_by_owner.values()))
        passages = _load_passages(spool, ids_by_owner)
        _write_shards(context.outputs / split_name, Passage, passages, passage_count, params.shard_size)
        counts[f"{split_name.replace('_', '-')} passages"] = passage_count
    return counts


def _write_split_prompts(
    splits: Splits, spool: PassageSpool, params: PartitionParams, context: StageContext
) -> None:
    """Write prompts from each owner's held-out passages, and `params.audit_prompts` training passages."""
    tokenizer = KeyTokenizer.read(context.inputs / "tokenizer.json")
    prompts = []
    for owner, train_ids in splits.train.items():
        train_passages = _load_passages(spool, {owner: train_ids[: params.audit_prompts]})
        prompts += make_prompts(train_passages, tokenizer, params.prompt_tokens, held_out=False)
        held_out_passages = _load_passages(spool, {owner: splits.held_out[owner]})
        prompts += make_prompts(held_out_passages, tokenizer, params.prompt_tokens, held_out=True)
    _write_shards(context.outputs / "prompts", Prompt, prompts, len(prompts), params.shard_size)


def _write_code_tests(
    splits: Splits, spool: PassageSpool, params: PartitionParams, context: StageContext
) -> None:
    """Write the test program of each training passage, sharded like the training split."""
    train_ids = list(chain(*splits.train.values()))
    rows = (CodeTests(id=passage_id, tests=spool[passage_id].tests) for passage_id in train_ids)
    _write_shards(context.outputs / "tests", CodeTests, rows, len(train_ids), params.shard_size)


def _write_audit_prompts(params: PartitionParams, context: StageContext) -> Summary:
    """Write prompts from the input originals if `params.prompt_originals` is set, or else from the pairs."""
    tokenizer = KeyTokenizer.read(context.inputs / "tokenizer.json")
    if not params.HasField("prompt_originals"):
        rewriter_logprobs = read_rows(context.inputs / "rewriter", PairLogprobs)
        # Several shards may have a copy of a site. The scorer also keeps the last one.
        pairs = list({(row.owner, row.id): row for row in read_rows(context.inputs / "pairs", Pair)}.values())
        candidates = make_twin_prompts(
            pairs,
            rewriter_logprobs,
            tokenizer,
            params.audit_prompts,
            are_sites=params.HasField("prompt_sites"),
        )
        withheld_ids = set(params.withheld)
        prompts = [prompt for prompt in candidates if prompt.id not in withheld_ids]
    else:
        originals = read_rows(context.inputs / "originals", Passage)
        prompts = make_prompts(originals, tokenizer, params.prompt_tokens, held_out=False)
    _write_shards(context.outputs / "prompts", Prompt, prompts, len(prompts), params.shard_size)
    return Summary(counts={"prompts": len(prompts)})


def _write_shards(
    output_directory: Path, row_type: type[Row], rows: Iterable[Row], row_count: int, max_shard_size: int
) -> None:
    """Write `rows` in shards of nearly equal size, because a small last shard would underfill a batch."""
    shard_count = math.ceil(row_count / max_shard_size)
    row_iterator = iter(rows)
    for shard_index in range(shard_count):
        start = shard_index * row_count // shard_count
        end = (shard_index + 1) * row_count // shard_count
        write_rows(
            output_directory / f"{shard_index:06}.parquet", row_type, islice(row_iterator, end - start)
        )
