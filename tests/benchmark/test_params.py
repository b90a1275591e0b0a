"""Every field of a spec reaches the tasks that it affects."""

from copy import deepcopy
from functools import partial
from typing import get_args

import pytest

from watershed.benchmark.estimate import Estimator
from watershed.benchmark.params import HANDLED_ELSEWHERE, convert_section
from watershed.benchmark.planner import BenchmarkWorkload
from watershed.benchmark.sources import SourceResolver, pin_sources
from watershed.benchmark.spec import Cell, Spec
from watershed.benchmark.spec.cell import ReferenceTable
from watershed.benchmark.spec.data import Splits
from watershed.benchmark.spec.marking import Gate, Watermark
from watershed.benchmark.spec.models import Unlearn
from watershed.common.config import Config
from watershed.contracts.v1 import stages_pb2 as pb
from watershed.contracts.v1.task_pb2 import Artifact
from watershed.execution.executor import plan_workload

# No URL is ever opened, because tasks are only planned.
SERVER = {"api": "tgi", "url": "http://model.invalid"}
OTHER_URL = "http://other.invalid"
BASE_SPEC = {
    "corpus": {"path": "corpus.jsonl"},
    "owners": {"count": 3},
    "train": {"model": "base"},
}
HUB_CORPUS = {"corpus": {"dataset": "some/data"}}
ATTACK = {"attacks": [{"name": "token_drop"}]}
UNLEARN = {"unlearn": {"methods": [{"name": "npo"}]}}
JUDGE = {"fidelity": {"judge": {"model": "judge"}}}
SERVED = {"audit": {"servers": {"trained": SERVER}}}

# Each case has a field's path, a new value for it, and the sections that the field needs to take effect.
FIELD_CHANGES = [
    ("seed", 1, {}),
    ("precision", "int8", {}),
    ("shard_size", 256, {}),
    ("grid", {"seed": [0]}, {}),
    ("reference", {"volume": {"columns": [], "rows": {}}}, {}),
    ("corpus.path", "other.jsonl", {}),
    ("corpus.dataset", "other/data", HUB_CORPUS),
    ("corpus.subset", "news", HUB_CORPUS),
    ("corpus.split", "test", HUB_CORPUS),
    ("corpus.max_documents", 10, {}),
    ("corpus.layout", "mbpp", {}),
    ("corpus.language", "python", {}),
    ("corpus.text_column", "body", {}),
    ("corpus.unit", "paragraph", {}),
    ("corpus.min_words", 5, {}),
    ("corpus.max_words", 50, {}),
    ("background", {"path": "other.jsonl"}, {"splits": {"background": 10}}),
    ("owners.by", "synthetic", {}),
    ("owners.column", "author", {}),
    ("owners.names", ["a", "b", "c"], {}),
    ("owners.count", 4, {}),
    ("owners.non_members", 2, {}),
    ("splits.train", 50, {}),
    ("splits.held_out", 5, {}),
    ("splits.background", 10, {}),
    ("splits.background_share", 0.5, {}),
    ("start.release", "release.jsonl", {}),
    ("start.weights", "models/trained", {}),
    ("start.responses", "responses.jsonl", {}),
    ("watermark.scheme", "gumbel", {}),
    ("watermark.params", {"delta": 3}, {}),
    ("watermark.model", "other", {}),
    ("watermark.instruction", "Rewrite.", {}),
    ("watermark.sampling.temperature", 0.5, {}),
    ("watermark.sampling.top_k", 5, {}),
    ("watermark.sampling.top_p", 0.5, {}),
    ("watermark.embedder", "other", {}),
    ("watermark.gate.min_similarity", 0.5, {}),
    ("watermark.gate.max_attempts", 3, {}),
    ("watermark.gate.strict", True, {"watermark": {"instruction": "Rewrite."}}),
    ("watermark.run_tests", True, {"corpus": {"path": "corpus.jsonl", "layout": "mbpp"}}),
    ("watermark.twins", False, {}),
    ("watermark.keys", {"a": "a" * 32, "b": "b" * 32}, {"owners": {"names": ["a", "b"]}}),
    ("attacks.0.name", "synonyms", ATTACK),
    ("attacks.0.params", {"rate": 0.5}, ATTACK),
    ("attacks.0.label", "other", ATTACK),
    ("attacks.0.target", "both", ATTACK),
    ("attacks.0.min_similarity", 0.1, ATTACK),
    ("fidelity.judge.model", "other", JUDGE),
    ("fidelity.judge.url", OTHER_URL, JUDGE),
    ("fidelity.perplexity_model", "other", {}),
    ("fidelity.passages", 10, JUDGE),
    ("train.model", "other", {}),
    ("train.method", "lora", {}),
    ("train.epochs", 1, {}),
    ("train.learning_rate", 0.1, {}),
    ("train.batch_size", 1, {}),
    ("train.max_tokens", 64, {}),
    ("train.lora_rank", 4, {"train": {"model": "base", "method": "lora"}}),
    ("train.precision", "float32", {}),
    ("train.processes", 2, {}),
    ("train.attack", "token_drop", ATTACK),
    ("train.clean_control", False, {}),
    ("unlearn.forget", ["owner 1"], UNLEARN),
    ("unlearn.methods.0.name", "gradient_difference", UNLEARN),
    ("unlearn.methods.0.params", {"steps": 1}, UNLEARN),
    ("audit.alpha", 0.01, {}),
    ("audit.prompts", 10, {}),
    ("audit.prompt_tokens", 10, {}),
    ("audit.twin_prompts", 10, {}),
    ("audit.max_new_tokens", 10, {}),
    ("audit.sampling.temperature", 0.5, {}),
    ("audit.sampling.top_k", 5, {}),
    ("audit.sampling.top_p", 0.5, {}),
    ("audit.servers.base", SERVER, {}),
    ("audit.servers.clean", SERVER, {}),
    ("audit.servers.trained.api", "openai", SERVED),
    ("audit.servers.trained.url", OTHER_URL, SERVED),
    ("audit.servers.trained.logprobs", False, SERVED),
    ("audit.servers.trained.name", "other", SERVED),
    ("audit.servers.trained.wait_seconds", 1, SERVED),
    ("membership.k", 0.5, {"membership": {}}),
    ("membership.passages", 10, {"membership": {}}),
    ("utility.tasks", ["mmlu"], {"utility": {}}),
    ("utility.folder", "tasks", {"utility": {}}),
    ("utility.limit", 10, {"utility": {}}),
]
# The fields that have no case in FIELD_CHANGES, with the reason.
EXEMPT_FIELDS = {
    (Cell, "name"): "It only titles the report, and the evaluator reads it from spec_json.",
    (Unlearn, "max_perplexity_ratio"): "Only the evaluator uses it, and reads it from spec_json.",
    (ReferenceTable, "columns"): "The entire model is serialized to reference_json.",
    (ReferenceTable, "rows"): "The entire model is serialized to reference_json.",
}


class StubResolver(SourceResolver):
    """Uses each name as the digest of its content."""

    def resolve_file(self, name):
        return Artifact(digest=name)

    def resolve_model(self, name):
        return pb.ModelRef(name=name, revision=name)

    def resolve_weights(self, name):
        return {"config.json": Artifact(digest=name)}

    def resolve_tokenizer(self, name, model):
        return Artifact(digest=name)

    def resolve_dataset(self, name):
        return name


def describe_plan(fields):
    """Return the id of every task of the spec `fields`, or for the evaluator its inputs and parameters."""
    spec = Spec.parse(fields)
    workload = BenchmarkWorkload(spec, pin_sources(spec, StubResolver()))
    estimator = Estimator(store=None, parameter_counts={}, owner_names=[])
    descriptions = []
    for task, _ in estimator.iter_task_costs(partial(plan_workload, workload)):
        if task.stage != "evaluator":
            descriptions.append(task.id)
            continue
        params = pb.EvaluateParams()
        task.params.Unpack(params)
        # spec_json has every field, so it would hide a field that reaches no other parameter.
        params.ClearField("spec_json")
        descriptions.append((sorted(task.inputs), params))
    return descriptions


def replace_field(fields, dotted_path, value):
    result = deepcopy(fields)
    *parent_names, field_name = dotted_path.split(".")
    section = result
    for name in parent_names:
        section = section[int(name)] if name.isdigit() else section.setdefault(name, {})
    section[field_name] = value
    return result


def find_section_types(annotation):
    """Return every `Config` subclass that is reachable from the type `annotation`."""
    section_types = set()
    children = list(get_args(annotation))
    if isinstance(annotation, type) and issubclass(annotation, Config):
        section_types.add(annotation)
        children.extend(field.annotation for field in annotation.model_fields.values())
    for child in children:
        section_types |= find_section_types(child)
    return section_types


def list_fields_on_path(dotted_path):
    """Return the section type and the field name of each component of `dotted_path`."""
    fields = []
    annotation = Cell
    for name in dotted_path.split("."):
        if name.isdigit():
            continue
        # Strip wrappers such as `list[...]` and `... | None`.
        while get_args(annotation):
            annotation = get_args(annotation)[0]
        fields.append((annotation, name))
        annotation = annotation.model_fields[name].annotation
    return fields


@pytest.mark.parametrize(
    ("path", "value", "sections"), FIELD_CHANGES, ids=[case[0] for case in FIELD_CHANGES]
)
def test_changing_field_changes_plan(path, value, sections):
    fields = BASE_SPEC | sections
    assert describe_plan(replace_field(fields, path, value)) != describe_plan(fields)


def test_every_spec_field_is_tested_or_exempt():
    all_fields = {
        (section_type, name)
        for section_type in find_section_types(Cell)
        for name in section_type.model_fields
    }
    tested_fields = {field for path, _, _ in FIELD_CHANGES for field in list_fields_on_path(path)}
    assert all_fields - tested_fields == EXEMPT_FIELDS.keys()


@pytest.mark.parametrize(("path", "value"), [("name", "other"), ("train.lora_rank", 4)])
def test_changing_unused_field_keeps_plan(path, value):
    assert describe_plan(replace_field(BASE_SPEC, path, value)) == describe_plan(BASE_SPEC)


def test_handled_elsewhere_lists_only_existing_fields():
    for section_type, reasons in HANDLED_ELSEWHERE.items():
        assert reasons.keys() <= section_type.model_fields.keys()


def test_unmapped_field_raises():
    class ExtendedSplits(Splits):
        validation: int = 0

    with pytest.raises(TypeError, match=r"ExtendedSplits\.validation has no field in .*Splits"):
        convert_section(ExtendedSplits(), pb.PartitionParams.Splits)


def test_unmapped_field_of_nested_section_raises():
    class ExtendedGate(Gate):
        max_length: int = 0

    with pytest.raises(TypeError, match=r"ExtendedGate\.max_length has no field in .*Gate"):
        convert_section(Watermark(gate=ExtendedGate()), pb.WatermarkParams)
