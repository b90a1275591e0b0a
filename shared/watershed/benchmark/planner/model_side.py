"""Plans the tasks of a cell that train its models and query them."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

from watershed import plugins
from watershed.benchmark.params import convert_section
from watershed.benchmark.planner.data_side import DataPlanner
from watershed.benchmark.planner.queries import ModelClient, plan_twin_prompts
from watershed.benchmark.sources import format_weights_name
from watershed.benchmark.spec import Cell
from watershed.benchmark.spec.models import Membership, Method, Server, Utility
from watershed.common.digests import digest_json
from watershed.contracts.v1 import stages_pb2 as pb
from watershed.contracts.v1.run_pb2 import Outcome
from watershed.contracts.v1.task_pb2 import Record
from watershed.errors import WatershedError, format_suggestion
from watershed.execution.task_graph import (
    Files,
    Shards,
    TaskGraph,
    filter_by_directory,
    gather_steps,
    make_table_inputs,
    zip_shards,
)
from watershed.watermark.cloze import MAX_GAPS_PER_TWIN

_MAX_LINEAGE_VALUE_LENGTH = 5000


@dataclass(frozen=True)
class ModelPlanner:
    """Requests the model-side tasks of the cell that `data` plans.

    A model's role is "trained", "base", "clean", "oracle", or the name of an unlearner.
    """

    data: DataPlanner
    # The models whose training has finished, by role.
    trained_models: dict[str, Outcome.Model] = field(default_factory=dict)

    @property
    def cell(self) -> Cell:
        """The cell to plan."""
        return self.data.cell

    @property
    def graph(self) -> TaskGraph:
        """The graph from which tasks are requested."""
        return self.data.graph

    @cached_property
    def unlearners(self) -> dict[str, Method]:
        """The cell's unlearning methods, by name."""
        methods = self.cell.unlearn.methods if self.cell.unlearn else []
        return {method.name: method for method in methods}

    @property
    def roles(self) -> list[str]:
        """The role of every model that the cell audits."""
        roles = ["trained", "base"]
        if self.cell.train.clean_control:
            roles.append("clean")
        if self.unlearners:
            roles.extend(self.unlearners)
            roles.append("oracle")
        return roles

    def has_weights(self, role: str) -> bool:
        """Return whether the model `role` can be queried, which is false if its responses are imported."""
        return role != "trained" or not self.cell.start.responses

    @cached_property
    def forgotten_owners(self) -> list[str]:
        """The members that `unlearn.forget` selects, in the partition's order of owners."""
        members = self.data.members
        selection = self.cell.unlearn.forget if self.cell.unlearn else 0
        names = members[:selection] if isinstance(selection, int) else selection
        unknown_names = sorted(set(names) - set(members))
        if unknown_names:
            raise WatershedError(
                f"unlearn.forget contains {unknown_names[0]!r}, which is not a member. "
                f"{format_suggestion(unknown_names[0], members)}"
            )
        if set(names) == set(members):
            raise WatershedError(
                f"unlearn.forget selects all {len(members)} members, so the retain set is empty. Reduce "
                "unlearn.forget, or add owners."
            )
        return [name for name in members if name in names]

    def list_training_owners(self, role: str) -> list[str]:
        """Return the owners whose text, marked or not, is in the training set of the model `role`."""
        if role == "oracle":
            return [owner for owner in self.data.members if owner not in self.forgotten_owners]
        return self.data.members

    def plan_training(self, role: str) -> Record | None:
        """Return the trainer's record for the model `role`, or None if the run does not train that model."""
        start = self.cell.start
        if role == "base" or (role == "trained" and (start.weights or start.responses)):
            return None
        inputs = make_table_inputs("texts", self.data.plan_texts(self._get_training_text_set(role)))
        inputs |= filter_by_directory(self.data.partition.outputs, "background")
        if role in self.unlearners:
            inputs |= self._plan_weights("trained")
        params = self._build_train_params(role)
        record = self.graph.request_task("trainer", f"make the {role} model", params, inputs)
        lineage = {
            "base_model": self.cell.train.model,
            "base_revision": params.model.revision,
            "method": role if role in self.unlearners else self.cell.train.method,
            "members": json.dumps(self.list_training_owners(role))[:_MAX_LINEAGE_VALUE_LENGTH],
            "data_digest": _digest_files(inputs),
            "task_id": record.task_id,
        }
        weights = filter_by_directory(record.outputs, "weights")
        files = {path.removeprefix("weights/"): artifact for path, artifact in weights.items()}
        self.trained_models[role] = Outcome.Model(role=role, files=files, lineage=lineage)
        return record

    def _get_training_text_set(self, role: str) -> str:
        if role == "clean":
            return "original"
        if self.cell.train.attack:
            return f"attack-{self.cell.train.attack}"
        return "release"

    def _build_train_params(self, role: str) -> pb.TrainParams:
        train = self.cell.train
        params = convert_section(
            train,
            pb.TrainParams,
            model=self.data.get_model_ref(train.model),
            members=self.list_training_owners(role),
            seed=self.cell.seed,
        )
        # Fields that the trainer would ignore are cleared, so that they do not affect the task id.
        if train.processes == 1:
            params.ClearField("processes")
        if train.method != "lora":
            params.ClearField("lora_rank")
        if role in self.unlearners:
            params.unlearn.CopyFrom(self._convert_unlearner(self.unlearners[role]))
            for name in ("method", "epochs", "learning_rate", "batch_size", "lora_rank"):
                params.ClearField(name)
        return params

    def _convert_unlearner(self, method: Method) -> pb.TrainParams.Unlearn:
        return convert_section(
            method,
            pb.TrainParams.Unlearn,
            method=method.name,
            params_json=json.dumps(method.params, sort_keys=True),
            source_digest=plugins.digest_plugin_source("unlearners", method.name),
            forget=self.forgotten_owners,
        )

    def _plan_weights(self, role: str) -> Files:
        """Return the weights of the model `role`, as inputs under `weights/`. The base model has none."""
        if role == "trained" and self.cell.start.weights:
            model = self.data.get_model_ref(format_weights_name(self.cell.start.weights))
            directory = f"uploads/{model.revision}"
            files = filter_by_directory(self.graph.sources.uploads, directory)
            return {f"weights{path.removeprefix(directory)}": artifact for path, artifact in files.items()}
        record = self.plan_training(role)
        return filter_by_directory(record.outputs, "weights") if record else {}

    def _get_server(self, role: str) -> Server | None:
        return dict(self.cell.audit.servers).get(role)

    def _create_client(self, role: str, *, use_server: bool) -> ModelClient:
        """Return a client for the model `role`. With `use_server`, it uses the model's server, if any."""
        weights = self._plan_weights(role)
        server = self._get_server(role) if use_server else None
        params = pb.GenerateParams(
            model=self.data.get_model_ref(self.cell.train.model),
            weights_id=_digest_files(weights) if weights else "",
            server=convert_section(server, pb.GenerateParams.Server) if server else None,
        )
        return ModelClient(params, weights)

    def plan_responses(self, role: str) -> Shards:
        """Return the responses of the model `role` to the prompts from the original passages."""
        prompts = self.data.plan_split("prompts")
        if role == "trained" and self.cell.start.responses:
            return self.data.plan_import("responses", self.cell.start.responses, prompts)
        params = convert_section(self.cell.audit, pb.GenerateParams, seed=self.cell.seed)
        client = self._create_client(role, use_server=True).merge_params(params)
        label = f"prompt the {role} model"
        return client.request_tables(self.graph, label, zip_shards(prompts=prompts), "responses")

    def _plan_twin_logprobs(self, role: str) -> Shards:
        """Return the twins' log-probabilities under the model `role`, unless its server cannot score them.

        The ledger is not an input, so the queries do not depend on the coins.
        """
        server = self._get_server(role)
        if server and not server.logprobs:
            return []
        shards = zip_shards(pairs=self.data.plan_watermarker_table("pairs"))
        client = self._create_client(role, use_server=True)
        return client.score_pairs(self.graph, f"show twins to the {role} model", shards)

    def _plan_rewriter_logprobs(self) -> Shards:
        """Return the twins' log-probabilities under the rewriter.

        If the rewriter is also the base model, the two share these tasks.
        """
        params = pb.GenerateParams(model=self.data.get_model_ref(self.cell.watermark.model))
        shards = zip_shards(pairs=self.data.plan_watermarker_table("pairs"))
        return ModelClient(params).score_pairs(self.graph, "show twins to the rewriter", shards)

    def _plan_twin_responses(self, role: str) -> Shards:
        """Return the next token that the model `role` generates after prefixes of the twins.

        The ledger is not an input, so the queries do not depend on the coins.
        """
        inputs = make_table_inputs("pairs", self.data.plan_watermarker_table("pairs"))
        inputs |= make_table_inputs("rewriter", self._plan_rewriter_logprobs())
        inputs |= self.data.tokenizer
        shard_size = self.cell.shard_size * 2 * MAX_GAPS_PER_TWIN
        prompts = plan_twin_prompts(
            self.graph,
            inputs,
            self.cell.audit.twin_prompts,
            shard_size,
            are_sites=self.cell.watermark.uses_sites,
        )
        client = self._create_client(role, use_server=True)
        label = f"ask the {role} model for next words"
        return client.fill_gaps(self.graph, label, zip_shards(prompts=prompts), max_new_tokens=1)

    def plan_audit(self, role: str) -> Record:
        """Query the model `role`, and return the record of the task that runs every applicable test."""
        description = f"the {role} model"
        if not self.data.has_twins or not self.has_weights(role):
            return self.data.plan_scores(
                description, make_table_inputs("responses", self.plan_responses(role)), ["key"]
            )
        steps: list[Callable[[], Shards]] = [
            partial(self.plan_responses, role),
            partial(self._plan_twin_logprobs, role),
            partial(self._plan_twin_logprobs, "base"),
            self._plan_rewriter_logprobs,
        ]
        responses, logprobs, reference_logprobs, rewriter_logprobs = gather_steps(steps)
        inputs = make_table_inputs("responses", responses + self._plan_twin_responses(role))
        inputs |= make_table_inputs("rewriter", rewriter_logprobs)
        inputs |= make_table_inputs("ledger", self.data.plan_watermarker_table("ledger"))
        inputs |= make_table_inputs("logprobs", logprobs)
        inputs |= make_table_inputs("reference", reference_logprobs)
        tests = ["key", "twin_text"]
        if logprobs:
            tests.append("twin_logprob")
        return self.data.plan_scores(description, inputs, tests)

    def plan_likelihoods(self, role: str, split: str, *, all_rows: bool = False) -> Shards:
        """Return the likelihoods of the original passages in `split` under the model `role`.

        Unless `all_rows` is set, only a sample of `membership.passages` rows is scored.
        """
        membership = self.cell.membership or Membership()
        if all_rows:
            share = 1.0
        else:
            share = self.data.compute_sample_share(membership.passages, getattr(self.cell.splits, split))
        params = convert_section(membership, pb.GenerateParams.Likelihood, share=share)
        shards = zip_shards(texts=self.data.plan_split(split))
        client = self._create_client(role, use_server=False)
        label = f"show {split} originals to the {role} model"
        return client.request_tables(self.graph, label, shards, "likelihoods", likelihood=params)

    def plan_utility(self, role: str, utility: Utility) -> Shards:
        """Return the zero-shot scores of the model `role` on the tasks in `utility`."""
        inputs = self.data.get_input_files("tasks", [utility.folder] if utility.folder else [])
        params = convert_section(utility, pb.GenerateParams.Utility)
        client = self._create_client(role, use_server=False)
        return client.request_tables(
            self.graph, f"test the {role} model", [inputs], "utility", utility=params
        )


def _digest_files(files: Files) -> str:
    return digest_json({path: artifact.digest for path, artifact in files.items()})
