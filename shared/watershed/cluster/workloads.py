"""Converts workloads to and from the messages of workloads.proto, for the client and the coordinator."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, Generic, TypeVar

from google.protobuf.message import Message

from watershed.benchmark.planner.queries import ModelClient
from watershed.common.config import Config
from watershed.contracts.v1 import workloads_pb2 as pb
from watershed.contracts.v1.run_pb2 import Sources
from watershed.errors import WatershedError
from watershed.execution.executor import Result, Workload
from watershed.execution.task_graph import TaskGraph
from watershed.ledger.protocol import QueryConfig

# A workload of this many shards fits in one gRPC message.
MAX_WORKLOAD_SHARDS = 10_000
# The name of a model whose files are among a run's uploads.
UPLOADED_MODEL_NAME = "upload"

_KIND_BY_CLASS_NAME = {
    field.message_type.name: field.name for field in pb.Workload.DESCRIPTOR.fields if field.message_type
}

_Message = TypeVar("_Message", bound=Message)
_Dataclass = TypeVar("_Dataclass")


@dataclass(frozen=True)
class WorkloadWithSources(Generic[Result]):
    """Plans `workload`, whose tasks also receive the files of their uploaded models from `sources`."""

    workload: Workload[Result]
    sources: Sources

    def plan(self, graph: TaskGraph) -> Result:
        """Request the tasks of `workload` from `graph`, and return its result."""
        return self.workload.plan(replace(graph, sources=self.sources))


def encode_workload(workload: Workload[object]) -> pb.Workload | None:
    """Return the message of the dataclass `workload`, or None if workloads.proto has none of its name."""
    kind = _KIND_BY_CLASS_NAME.get(type(workload).__name__)
    return pb.Workload(**{kind: _encode_value(workload)}) if kind else None


def decode_workload(message: pb.Workload, workload_class: type[_Dataclass]) -> _Dataclass:
    """Return the instance of `workload_class` that `message` encodes."""
    return _decode_dataclass(get_workload_body(message), workload_class)


def get_workload_body(message: pb.Workload) -> Any:
    """Return the field of `message` that is set, or raise `WatershedError` if none is."""
    kind = message.WhichOneof("kind")
    if kind is None:
        raise WatershedError("The cluster does not support this workload. Use its version of Watershed.")
    return getattr(message, kind)


def check_shard_count(message: pb.Workload) -> None:
    """Raise `WatershedError` if `message` has more than `MAX_WORKLOAD_SHARDS` shards."""
    body_fields = get_workload_body(message).ListFields()
    shard_count = sum(len(value) for field, value in body_fields if field.is_repeated)
    if shard_count > MAX_WORKLOAD_SHARDS:
        raise WatershedError(
            f"The workload has {shard_count:,} shards, which exceeds the limit of {MAX_WORKLOAD_SHARDS:,}. "
            "Mark the corpus in parts, or lower --max-queries."
        )


def iter_submessages(message: Message, message_class: type[_Message]) -> Iterator[_Message]:
    """Yield each instance of `message_class` in `message`, at any depth. Modifying one modifies `message`."""
    for field, value in message.ListFields():
        items = value if field.is_repeated else [value]
        for item in items.values() if isinstance(items, Mapping) else items:
            if isinstance(item, message_class):
                yield item
            elif isinstance(item, Message):
                yield from iter_submessages(item, message_class)


def _encode_value(value: Any) -> Any:
    """Return `value` in the form that the constructor of a protobuf message accepts."""
    if is_dataclass(value):
        return {field.name: _encode_value(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Config):
        return value.model_dump()
    if isinstance(value, list | tuple):
        return [pb.TaskInputs(files=item) if isinstance(item, Mapping) else item for item in value]
    return value


def _decode_dataclass(message: Message, dataclass_type: type[_Dataclass]) -> _Dataclass:
    return dataclass_type(**_decode_fields(message))


def _decode_fields(message: Message) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if isinstance(value, Mapping):
            values[field.name] = dict(value)
        elif field.is_repeated:
            values[field.name] = list(map(_decode_value, value))
        elif field.has_presence and not message.HasField(field.name):
            values[field.name] = None
        else:
            values[field.name] = _decode_value(value)
    return values


def _decode_value(value: Any) -> Any:
    if isinstance(value, pb.TaskInputs):
        return dict(value.files)
    if isinstance(value, pb.ModelClient):
        return _decode_dataclass(value, ModelClient)
    if isinstance(value, pb.QueryConfig):
        return QueryConfig(**_decode_fields(value))
    return value
