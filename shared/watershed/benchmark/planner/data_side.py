"""Plans the tasks of a cell that involve no suspect: splitting, marking, attacks and fidelity."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Literal

from watershed import plugins
from watershed.benchmark.params import convert_section
from watershed.benchmark.spec import Cell
from watershed.benchmark.spec.data import Corpus, Owners
from watershed.benchmark.spec.marking import AttackSpec, Judge
from watershed.common.digests import digest_json
from watershed.contracts.v1 import stages_pb2 as pb
from watershed.contracts.v1.task_pb2 import Record
from watershed.errors import WatershedError
from watershed.execution.task_graph import (
    Files,
    Shards,
    TaskGraph,
    collect_output_shards,
    get_output_shards,
    make_table_inputs,
    zip_shards,
)


@dataclass(frozen=True)
class DataPlanner:
    """Requests the data-side tasks of `cell` from `graph`.

    A text set is "original", "release", or "attack-" followed by an attack's title.
    """

    graph: TaskGraph
    cell: Cell

    def get_model_ref(self, name: str) -> pb.ModelRef:
        """Return the pinned reference to the model `name`, with the cell's precision."""
        pinned = self.graph.sources.models[name]
        return pb.ModelRef(name=pinned.name, revision=pinned.revision, precision=self.cell.precision)

    def get_input_files(self, directory: str, paths: Sequence[str]) -> Files:
        """Return the pinned files for the spec's `paths`, as task inputs under `directory`."""
        inputs = {}
        # Each file gets a numbered subdirectory, because two files may share a name.
        for number, path in enumerate(paths, 1):
            filename = PurePath(path).name.strip(".") or "folder"
            inputs[f"{directory}/{number}/{filename}"] = self.graph.sources.corpus[path]
        return inputs

    @cached_property
    def tokenizer(self) -> Files:
        """The rewriter's tokenizer, as a task input."""
        return {"tokenizer.json": self.graph.sources.tokenizers[self.cell.watermark.model]}

    @cached_property
    def partition(self) -> Record:
        """The record of the task that splits the corpus among the owners."""
        cell = self.cell
        params = pb.PartitionParams(
            corpus=self._convert_corpus(cell.corpus),
            background=self._convert_corpus(cell.background) if cell.background else None,
            owners=_convert_owners(cell.owners),
            splits=convert_section(cell.splits, pb.PartitionParams.Splits),
            audit_prompts=cell.audit.prompts,
            prompt_tokens=cell.audit.prompt_tokens,
            shard_size=cell.shard_size,
            seed=cell.seed,
        )
        inputs = self.get_input_files("corpus", cell.corpus.path) | self.tokenizer
        if cell.background:
            inputs |= self.get_input_files("background", cell.background.path)
        record = self.graph.request_task("owner-partitioner", "split the corpus", params, inputs)
        self.graph.plan.owners.update(owner.name for owner in record.summary.owners)
        return record

    def _convert_corpus(self, corpus: Corpus) -> pb.PartitionParams.Corpus:
        revision = self.graph.sources.datasets.get(corpus.dataset or "")
        return convert_section(corpus, pb.PartitionParams.Corpus, revision=revision)

    def plan_split(self, name: str) -> Shards:
        """Return the shards of the partition's table `name`, such as "train" or "held_out"."""
        return get_output_shards(self.partition, name)

    def plan_import(self, kind: Literal["release", "responses"], path: str, rows: Shards) -> Shards:
        """Return `rows` with their texts imported from the file `path`, whose content type is `kind`."""
        inputs = self.get_input_files("corpus", [path]) | make_table_inputs("rows", rows)
        if kind == "release":
            params = pb.PartitionParams(adopt_release={})
        else:
            params = pb.PartitionParams(adopt_responses={})
        record = self.graph.request_task("owner-partitioner", f"read the {kind}", params, inputs)
        return get_output_shards(record, "adopted")

    @cached_property
    def members(self) -> list[str]:
        """The names of the owners whose release is in the training set."""
        return [owner.name for owner in self.partition.summary.owners if owner.member]

    @cached_property
    def keys(self) -> list[pb.KeyRef]:
        """A reference to each owner's key, in the partition's order of owners."""
        watermark = self.cell.watermark
        owner_names = [owner.name for owner in self.partition.summary.owners]
        missing_names = [name for name in owner_names if name not in watermark.keys]
        if watermark.keys and missing_names:
            raise WatershedError(
                f"watermark.keys has no key for {missing_names[0]!r}. Specify a key fingerprint for every "
                "owner."
            )
        model_name = watermark.model
        if plugins.is_bridged(watermark.scheme):
            # A bridged scheme may load the model to detect, so the name must not be a relative path.
            model_name = self.get_model_ref(watermark.model).name
        params_json = json.dumps(watermark.params, sort_keys=True)
        source_digest = plugins.digest_plugin_source("schemes", watermark.scheme)
        return [
            pb.KeyRef(
                owner=name,
                fingerprint=watermark.keys.get(name),
                benchmark_seed=0 if watermark.keys else self.cell.seed,
                scheme=watermark.scheme,
                params_json=params_json,
                source_digest=source_digest,
                model=model_name,
            )
            for name in owner_names
        ]

    @property
    def has_twins(self) -> bool:
        """Whether the release has twins and a ledger. An imported release has neither."""
        return self.cell.watermark.twins and not self.cell.start.release

    @cached_property
    def watermarker_records(self) -> list[Record]:
        """The records of the watermarker's tasks, one for each shard of the training split."""
        cell = self.cell
        watermark = cell.watermark
        tables = {"passages": self.plan_split("train")}
        params = convert_section(
            watermark,
            pb.WatermarkParams,
            model=self.get_model_ref(watermark.model),
            embedder=self.get_model_ref(watermark.embedder),
            keys=self.keys,
            instruction=watermark.get_instruction(cell.corpus.code_language),
            language=cell.corpus.code_language,
            nonce=digest_json("benchmark nonce", cell.seed),
            seed=cell.seed,
        )
        if cell.start.release:
            params.adopt_release.SetInParent()
            tables["released"] = self.plan_import("release", cell.start.release, self.plan_split("train"))
        if watermark.run_tests:
            tables["tests"] = self.plan_split("tests")
        label = "measure the release" if cell.start.release else f"mark with {watermark.scheme}"
        shards = [self.tokenizer | inputs for inputs in zip_shards(**tables)]
        return self.graph.request_tasks("watermarker", label, params, shards)

    def plan_watermarker_table(self, name: str) -> Shards:
        """Return the shards of the watermarker's output table `name`, such as "release" or "pairs"."""
        return collect_output_shards(self.watermarker_records, name)

    def plan_attack(
        self, attack: AttackSpec, target: str, texts: Shards, originals: Shards | None = None
    ) -> list[Record]:
        """Apply `attack` to `texts`, and return the records of the tasks that review the result.

        The review restores each text on which the attack failed. With `originals`, it also measures the
        similarity to them. `target` names the texts in task labels.
        """
        attack_params = convert_section(
            attack,
            pb.AttackParams,
            params_json=json.dumps(attack.params, sort_keys=True),
            source_digest=plugins.digest_plugin_source("attacks", attack.name),
            seed=self.cell.seed,
            models={role: self.get_model_ref(name) for role, name in attack.models.items()},
        )
        label = f"{attack.title} on the {target}"
        attack_records = self.graph.request_tasks("attacker", label, attack_params, zip_shards(texts=texts))
        tables = {
            "texts": texts,
            "attacked": collect_output_shards(attack_records, "texts"),
            "vectors": self._plan_embeddings(target, texts),
        }
        if originals:
            tables["original_vectors"] = self._plan_embeddings("originals", originals)
        review_params = pb.GenerateParams(
            model=self.get_model_ref(self.cell.watermark.embedder),
            review={"min_similarity": attack.min_similarity},
        )
        return self.graph.request_tasks("generator", f"review {label}", review_params, zip_shards(**tables))

    def _plan_embeddings(self, description: str, texts: Shards) -> Shards:
        params = pb.GenerateParams(model=self.get_model_ref(self.cell.watermark.embedder), embed={})
        label = f"embed the {description}"
        records = self.graph.request_tasks("generator", label, params, zip_shards(texts=texts))
        return collect_output_shards(records, "vectors")

    def plan_attacked_release(self, title: str, table_name: str) -> Shards:
        """Apply the attack `title` to the release, and return its table `table_name`: texts or reviews."""
        attack = next(attack for attack in self.cell.attacks if attack.title == title)
        records = self.plan_attack(attack, "release", self.plan_texts("release"), self.plan_texts("original"))
        return collect_output_shards(records, table_name)

    def plan_texts(self, text_set: str) -> Shards:
        """Return the shards of `text_set`."""
        if text_set.startswith("attack-"):
            return self.plan_attacked_release(text_set.removeprefix("attack-"), "texts")
        if text_set == "release":
            return self.plan_watermarker_table("release")
        return self.plan_split("train")

    def plan_scores(self, description: str, inputs: Files, tests: list[str]) -> Record:
        """Run `tests` on `inputs` with every owner's key. `description` names them in the task's label."""
        params = pb.ScoreParams(keys=self.keys, tests=tests)
        return self.graph.request_task("scorer", f"score {description}", params, inputs | self.tokenizer)

    def compute_sample_share(self, sample_size: int, passages_per_owner: int) -> float:
        """Return `sample_size` as a fraction of a split with `passages_per_owner`, capped at 1."""
        return min(sample_size / (passages_per_owner * self.cell.owners.owner_count), 1)

    def plan_perplexities(self, model_name: str, text_set: str) -> Shards:
        """Return the likelihoods of the fidelity sample of `text_set` under the model `model_name`."""
        share = self.compute_sample_share(self.cell.fidelity.passages, self.cell.splits.train)
        params = pb.GenerateParams(model=self.get_model_ref(model_name), likelihood={"k": 1, "share": share})
        shards = zip_shards(texts=self.plan_texts(text_set))
        records = self.graph.request_tasks("generator", f"perplexity of {text_set} text", params, shards)
        return collect_output_shards(records, "likelihoods")

    def plan_judgements(self, judge: Judge) -> Shards:
        """Return the faithfulness ratings from `judge` for the fidelity sample of the release."""
        share = self.compute_sample_share(self.cell.fidelity.passages, self.cell.splits.train)
        params = pb.GenerateParams(judge=convert_section(judge, pb.GenerateParams.Judge, share=share))
        if judge.url:
            params.judge.name = judge.model
        else:
            params.model.CopyFrom(self.get_model_ref(judge.model))
        shards = zip_shards(originals=self.plan_texts("original"), texts=self.plan_texts("release"))
        records = self.graph.request_tasks("generator", "judge the release", params, shards)
        return collect_output_shards(records, "judgements")


def _convert_owners(owners: Owners) -> pb.PartitionParams.Owners:
    message = convert_section(
        owners, pb.PartitionParams.Owners, column=owners.label_column, count=owners.owner_count
    )
    if isinstance(owners.non_members, int):
        message.non_member_count = owners.non_members
    else:
        message.non_member_names.extend(owners.non_members)
    return message
