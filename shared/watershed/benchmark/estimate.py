"""Estimates a run's tasks and their cost, by planning with simulated records for tasks that have not run."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from watershed import plugins
from watershed.benchmark.spec.data import estimate_background_rows
from watershed.common.digests import digest_json
from watershed.common.parquet import read_table
from watershed.contracts.v1 import stages_pb2 as pb
from watershed.contracts.v1.task_pb2 import Artifact, Owner, Record, Summary, Task
from watershed.execution.store import DirectoryStore
from watershed.execution.task import unpack_params
from watershed.execution.task_graph import Planner
from watershed.schemes.substitution import Substitution
from watershed.watermark.cloze import MAX_GAPS_PER_TWIN

_TOKENS_PER_WORD = 1.3
_BYTES_PER_TOKEN = 3
_BYTES_PER_FLOAT = 4
_EMBEDDING_DIMENSION = 768
# The size of a LoRA adapter as a share of the base model, for each unit of rank.
_ADAPTER_SHARE_PER_RANK = 0.0006
# The mean number of drafts for each rewrite that the gate accepts.
_DRAFTS_PER_GATED_REWRITE = 1.5
# For the substitution scheme on news: the accepted sites for each word, and the tokens of a site's twin.
_SITES_PER_WORD = 0.009
_TOKENS_PER_SITE_TWIN = 35
_TEXT_COLUMNS = ("text", "prompt", "first", "second")


@dataclass(frozen=True)
class _Size:
    """The estimated size of an artifact."""

    row_count: float = 0
    token_count: float = 0
    # The size of content that is not text, such as weights.
    size_bytes: float = 0

    def __add__(self, other: "_Size") -> "_Size":
        return _Size(
            self.row_count + other.row_count,
            self.token_count + other.token_count,
            self.size_bytes + other.size_bytes,
        )


@dataclass
class Cost:
    """Estimated counts of generated, input and training tokens, and the storage size in bytes."""

    written: float = 0
    read: float = 0
    trained: float = 0
    disk_bytes: float = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.written + other.written,
            self.read + other.read,
            self.trained + other.trained,
            self.disk_bytes + other.disk_bytes,
        )


class _TaskEstimate(NamedTuple):
    """The sizes of a task's outputs by path, and the task's cost in tokens."""

    output_sizes: dict[str, _Size]
    cost: Cost


@dataclass
class Estimator:
    """Simulates a run without executing any task."""

    # Holds the records and outputs of earlier runs, if there were any.
    store: DirectoryStore | None
    # The parameter count of each model, by name. A missing model counts as 0.
    parameter_counts: Mapping[str, int]
    # The owners that the spec mentions. They substitute for the owners that the partitioner will find.
    owner_names: Sequence[str]
    _size_by_digest: dict[str, _Size] = field(default_factory=dict)

    def iter_task_costs(self, planner: Planner) -> Iterator[tuple[Task, Cost | None]]:
        """Yield every task that `planner` requests, with its estimated cost, or with None if it is cached."""
        records: dict[str, Record] = {}
        while ready_tasks := planner(records).ready:
            for task in ready_tasks.values():
                record = self.store.get_record(task) if self.store else None
                cost = None
                if record is None:
                    record, cost = self._simulate_task(task)
                records[task.id] = record
                yield task, cost

    def _get_input_size(self, task: Task, name: str) -> _Size:
        """Return the total size of the input table or directory `name` of `task`."""
        total = _Size()
        for path, artifact in task.inputs.items():
            if path.split("/")[0].removesuffix(".parquet") == name:
                total += self._get_artifact_size(artifact, is_table=name != "weights")
        return total

    def _get_artifact_size(self, artifact: Artifact, *, is_table: bool) -> _Size:
        if artifact.digest in self._size_by_digest:
            return self._size_by_digest[artifact.digest]
        if not (is_table and self.store and self.store.has_artifact(artifact)):
            return _Size(size_bytes=artifact.size_bytes)
        rows = read_table(self.store.get_artifact_path(artifact))
        columns = [name for name in _TEXT_COLUMNS if name in rows.column_names]
        # A table of pairs has two texts in each row.
        texts_per_row = 2 if "first" in columns else 1
        word_count = sum(
            len(text.split()) for column in columns[:texts_per_row] for text in rows[column].to_pylist()
        )
        size = _Size(len(rows), _TOKENS_PER_WORD * word_count)
        self._size_by_digest[artifact.digest] = size
        return size

    def _simulate_task(self, task: Task) -> tuple[Record, Cost]:
        """Return a record for `task` whose outputs have placeholder digests, and the task's cost."""
        output_sizes, cost = self._estimate_task(task)
        cost.disk_bytes = sum(
            size.size_bytes + _BYTES_PER_TOKEN * size.token_count for size in output_sizes.values()
        )
        record = Record(task_id=task.id)
        declared_files = [name for name in plugins.load("stages", task.stage).writes if "." in name]
        for name in [*output_sizes, *declared_files]:
            digest = digest_json(task.id, name)
            record.outputs[name].digest = digest
            self._size_by_digest[digest] = output_sizes.get(name, _Size())
        if task.stage == "owner-partitioner":
            record.summary.CopyFrom(self._simulate_owners(unpack_params(task).owners))
        return record, cost

    def _simulate_owners(self, owners: pb.PartitionParams.Owners) -> Summary:
        names = list(owners.names)
        if not names:
            placeholders = [f"owner {index}" for index in range(owners.count)]
            names = list(dict.fromkeys([*self.owner_names, *placeholders]))[: owners.count]
        non_members = {*owners.non_member_names, *names[len(names) - owners.non_member_count :]}
        return Summary(owners=[Owner(name=name, member=name not in non_members) for name in names])

    def _estimate_task(self, task: Task) -> _TaskEstimate:
        match task.stage:
            case "owner-partitioner":
                return _TaskEstimate(self._estimate_partitioner_outputs(task, unpack_params(task)), Cost())
            case "watermarker":
                return self._estimate_watermarker(task, unpack_params(task))
            case "attacker":
                return self._estimate_attacker(task, unpack_params(task))
            case "trainer":
                return self._estimate_trainer(task, unpack_params(task))
            case "generator":
                return self._estimate_generator(task, unpack_params(task))
        return _TaskEstimate({}, Cost())

    def _estimate_partitioner_outputs(self, task: Task, params: pb.PartitionParams) -> dict[str, _Size]:
        if params.WhichOneof("operation") in ("adopt_release", "adopt_responses"):
            shards = [artifact for path, artifact in sorted(task.inputs.items()) if path.startswith("rows/")]
            return {
                f"adopted/{index:06}.parquet": self._get_artifact_size(shard, is_table=True)
                for index, shard in enumerate(shards)
            }
        if params.HasField("prompt_pairs"):
            pairs = self._get_input_size(task, "pairs")
            # A local model reads each twin once, regardless of the number of prompts from it.
            return {"prompts/000000.parquet": _Size(pairs.row_count * MAX_GAPS_PER_TWIN, pairs.token_count)}
        if params.HasField("prompt_sites"):
            pairs = self._get_input_size(task, "pairs")
            # One prompt serves both twins.
            return {"prompts/000000.parquet": _Size(pairs.row_count, pairs.token_count / 2)}
        return _estimate_split_sizes(params)

    def _estimate_watermarker(self, task: Task, params: pb.WatermarkParams) -> _TaskEstimate:
        passages = self._get_input_size(task, "passages")
        pairs = _Size(passages.row_count, 2 * passages.token_count) if params.twins else _Size()
        # The embedder reads each original and its release.
        cost = Cost(read=2 * passages.token_count)
        is_adopted = params.HasField("adopt_release")
        if issubclass(plugins.load("schemes", params.keys[0].scheme), Substitution) and not is_adopted:
            site_count = _SITES_PER_WORD * passages.token_count / _TOKENS_PER_WORD
            pairs = _Size(site_count, 2 * _TOKENS_PER_SITE_TWIN * site_count)
            cost += Cost(read=pairs.token_count)
        elif not is_adopted:
            generated_tokens = _estimate_drafts_per_passage(params) * passages.token_count
            cost += Cost(written=generated_tokens, read=generated_tokens)
        output_sizes = {"release.parquet": passages, "pairs.parquet": pairs, "ledger.parquet": pairs}
        return _TaskEstimate(output_sizes, cost)

    def _estimate_attacker(self, task: Task, params: pb.AttackParams) -> _TaskEstimate:
        texts = self._get_input_size(task, "texts")
        token_count = texts.token_count if params.models else 0
        return _TaskEstimate({"texts.parquet": texts}, Cost(written=token_count, read=token_count))

    def _estimate_trainer(self, task: Task, params: pb.TrainParams) -> _TaskEstimate:
        texts = self._get_input_size(task, "texts")
        if params.HasField("unlearn"):
            unlearner_class = plugins.load("unlearners", params.unlearn.method)
            unlearner = unlearner_class.model_validate_json(params.unlearn.params_json)
            # A retain loss adds a second batch to each step.
            batches_per_step = 2 if unlearner.retain_weight else 1
            example_count = unlearner.steps * unlearner.batch_size * batches_per_step
            token_count = example_count * texts.token_count / max(texts.row_count, 1)
            weights = self._get_input_size(task, "weights")
        else:
            background = self._get_input_size(task, "background")
            token_count = params.epochs * (texts.token_count + background.token_count)
            saved_share = _ADAPTER_SHARE_PER_RANK * params.lora_rank if params.method == "lora" else 1
            parameter_count = self.parameter_counts.get(params.model.name, 0)
            weights = _Size(size_bytes=_BYTES_PER_FLOAT * saved_share * parameter_count)
        return _TaskEstimate({"weights/model": weights}, Cost(trained=token_count))

    def _estimate_generator(self, task: Task, params: pb.GenerateParams) -> _TaskEstimate:
        prompts = self._get_input_size(task, "prompts")
        texts = self._get_input_size(task, "texts")
        pairs = self._get_input_size(task, "pairs")
        # The judge reads each sampled text and its original.
        read_share = params.likelihood.share or 2 * params.judge.share or 1
        cost = Cost(
            written=prompts.row_count * params.max_new_tokens,
            read=prompts.token_count + pairs.token_count + read_share * texts.token_count,
        )
        if params.HasField("embed"):
            vectors = _Size(size_bytes=_BYTES_PER_FLOAT * _EMBEDDING_DIMENSION * texts.row_count)
            return _TaskEstimate({"vectors.parquet": vectors}, cost)
        if params.HasField("review"):
            return _TaskEstimate({"texts.parquet": texts}, cost)
        return _TaskEstimate({"responses.parquet": _Size(prompts.row_count, cost.written)}, cost)


def _estimate_split_sizes(params: pb.PartitionParams) -> dict[str, _Size]:
    """Return the estimated size of each output shard of the partitioner for `params`, keyed by path."""
    corpus = params.corpus
    splits = params.splits
    owner_count = params.owners.count
    # Passage lengths are skewed, so the arithmetic mean of wide limits would be far too high.
    min_words = max(corpus.min_words, corpus.max_words / 100)
    passage_tokens = _TOKENS_PER_WORD * math.sqrt(min_words * corpus.max_words)
    prompts_per_owner = min(params.audit_prompts, splits.train) + splits.held_out
    # The row count and the tokens per row of each table.
    shapes = {
        "train": (owner_count * splits.train, passage_tokens),
        "tests": (owner_count * splits.train, 0),
        "held_out": (owner_count * splits.held_out, passage_tokens),
        "background": (estimate_background_rows(splits, owner_count), passage_tokens),
        "prompts": (owner_count * prompts_per_owner, min(params.prompt_tokens, passage_tokens / 2)),
    }
    sizes = {}
    for name, (row_count, tokens_per_row) in shapes.items():
        shard_count = math.ceil(row_count / params.shard_size)
        for index in range(shard_count):
            size = _Size(row_count / shard_count, tokens_per_row * row_count / shard_count)
            sizes[f"{name}/{index:06}.parquet"] = size
    return sizes


def _estimate_drafts_per_passage(params: pb.WatermarkParams) -> float:
    key = params.keys[0]
    beams = plugins.load("schemes", key.scheme).model_validate_json(key.params_json).beams()
    if beams:
        return float(beams.groups * beams.per_group)
    rewrite_count = 2 if params.twins else 1
    return rewrite_count * (_DRAFTS_PER_GATED_REWRITE if params.HasField("gate") else 1)
