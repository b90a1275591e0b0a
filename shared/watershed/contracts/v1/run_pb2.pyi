from watershed.contracts.v1 import stages_pb2 as _stages_pb2
from watershed.contracts.v1 import task_pb2 as _task_pb2
from watershed.contracts.v1 import workloads_pb2 as _workloads_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class RunState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    RUN_STATE_UNSPECIFIED: _ClassVar[RunState]
    RUN_STATE_RUNNING: _ClassVar[RunState]
    RUN_STATE_FINISHED: _ClassVar[RunState]
    RUN_STATE_FAILED: _ClassVar[RunState]
    RUN_STATE_CANCELLED: _ClassVar[RunState]
RUN_STATE_UNSPECIFIED: RunState
RUN_STATE_RUNNING: RunState
RUN_STATE_FINISHED: RunState
RUN_STATE_FAILED: RunState
RUN_STATE_CANCELLED: RunState

class Sources(_message.Message):
    __slots__ = ("corpus", "models", "uploads", "tokenizers", "datasets", "inputs")
    class CorpusEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _task_pb2.Artifact
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_task_pb2.Artifact, _Mapping]] = ...) -> None: ...
    class ModelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _stages_pb2.ModelRef
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_stages_pb2.ModelRef, _Mapping]] = ...) -> None: ...
    class UploadsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _task_pb2.Artifact
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_task_pb2.Artifact, _Mapping]] = ...) -> None: ...
    class TokenizersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _task_pb2.Artifact
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_task_pb2.Artifact, _Mapping]] = ...) -> None: ...
    class DatasetsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    CORPUS_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    UPLOADS_FIELD_NUMBER: _ClassVar[int]
    TOKENIZERS_FIELD_NUMBER: _ClassVar[int]
    DATASETS_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    corpus: _containers.MessageMap[str, _task_pb2.Artifact]
    models: _containers.MessageMap[str, _stages_pb2.ModelRef]
    uploads: _containers.MessageMap[str, _task_pb2.Artifact]
    tokenizers: _containers.MessageMap[str, _task_pb2.Artifact]
    datasets: _containers.ScalarMap[str, str]
    inputs: _containers.RepeatedCompositeFieldContainer[_task_pb2.Artifact]
    def __init__(self, corpus: _Optional[_Mapping[str, _task_pb2.Artifact]] = ..., models: _Optional[_Mapping[str, _stages_pb2.ModelRef]] = ..., uploads: _Optional[_Mapping[str, _task_pb2.Artifact]] = ..., tokenizers: _Optional[_Mapping[str, _task_pb2.Artifact]] = ..., datasets: _Optional[_Mapping[str, str]] = ..., inputs: _Optional[_Iterable[_Union[_task_pb2.Artifact, _Mapping]]] = ...) -> None: ...

class Outcome(_message.Message):
    __slots__ = ("id", "files", "release", "models", "responses", "keys", "tokenizer", "cells", "name")
    class Model(_message.Message):
        __slots__ = ("role", "files", "lineage")
        class FilesEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: str
            value: _task_pb2.Artifact
            def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_task_pb2.Artifact, _Mapping]] = ...) -> None: ...
        class LineageEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: str
            value: str
            def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
        ROLE_FIELD_NUMBER: _ClassVar[int]
        FILES_FIELD_NUMBER: _ClassVar[int]
        LINEAGE_FIELD_NUMBER: _ClassVar[int]
        role: str
        files: _containers.MessageMap[str, _task_pb2.Artifact]
        lineage: _containers.ScalarMap[str, str]
        def __init__(self, role: _Optional[str] = ..., files: _Optional[_Mapping[str, _task_pb2.Artifact]] = ..., lineage: _Optional[_Mapping[str, str]] = ...) -> None: ...
    class FilesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _task_pb2.Artifact
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_task_pb2.Artifact, _Mapping]] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    RESPONSES_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    TOKENIZER_FIELD_NUMBER: _ClassVar[int]
    CELLS_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    id: str
    files: _containers.MessageMap[str, _task_pb2.Artifact]
    release: _containers.RepeatedCompositeFieldContainer[_task_pb2.Artifact]
    models: _containers.RepeatedCompositeFieldContainer[Outcome.Model]
    responses: _containers.RepeatedCompositeFieldContainer[_task_pb2.Artifact]
    keys: _containers.RepeatedCompositeFieldContainer[_stages_pb2.KeyRef]
    tokenizer: _task_pb2.Artifact
    cells: _containers.RepeatedCompositeFieldContainer[Outcome]
    name: str
    def __init__(self, id: _Optional[str] = ..., files: _Optional[_Mapping[str, _task_pb2.Artifact]] = ..., release: _Optional[_Iterable[_Union[_task_pb2.Artifact, _Mapping]]] = ..., models: _Optional[_Iterable[_Union[Outcome.Model, _Mapping]]] = ..., responses: _Optional[_Iterable[_Union[_task_pb2.Artifact, _Mapping]]] = ..., keys: _Optional[_Iterable[_Union[_stages_pb2.KeyRef, _Mapping]]] = ..., tokenizer: _Optional[_Union[_task_pb2.Artifact, _Mapping]] = ..., cells: _Optional[_Iterable[_Union[Outcome, _Mapping]]] = ..., name: _Optional[str] = ...) -> None: ...

class RunStatus(_message.Message):
    __slots__ = ("id", "name", "state", "submitted", "ended", "jobs", "failure", "mlflow_run_id", "is_workload")
    class Job(_message.Message):
        __slots__ = ("stage", "label", "tasks", "done", "cached", "running")
        STAGE_FIELD_NUMBER: _ClassVar[int]
        LABEL_FIELD_NUMBER: _ClassVar[int]
        TASKS_FIELD_NUMBER: _ClassVar[int]
        DONE_FIELD_NUMBER: _ClassVar[int]
        CACHED_FIELD_NUMBER: _ClassVar[int]
        RUNNING_FIELD_NUMBER: _ClassVar[int]
        stage: str
        label: str
        tasks: int
        done: int
        cached: int
        running: float
        def __init__(self, stage: _Optional[str] = ..., label: _Optional[str] = ..., tasks: _Optional[int] = ..., done: _Optional[int] = ..., cached: _Optional[int] = ..., running: _Optional[float] = ...) -> None: ...
    class Failure(_message.Message):
        __slots__ = ("stage", "task_id", "cause", "model_changed")
        STAGE_FIELD_NUMBER: _ClassVar[int]
        TASK_ID_FIELD_NUMBER: _ClassVar[int]
        CAUSE_FIELD_NUMBER: _ClassVar[int]
        MODEL_CHANGED_FIELD_NUMBER: _ClassVar[int]
        stage: str
        task_id: str
        cause: str
        model_changed: bool
        def __init__(self, stage: _Optional[str] = ..., task_id: _Optional[str] = ..., cause: _Optional[str] = ..., model_changed: _Optional[bool] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    SUBMITTED_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    MLFLOW_RUN_ID_FIELD_NUMBER: _ClassVar[int]
    IS_WORKLOAD_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    state: RunState
    submitted: float
    ended: float
    jobs: _containers.RepeatedCompositeFieldContainer[RunStatus.Job]
    failure: RunStatus.Failure
    mlflow_run_id: str
    is_workload: bool
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., state: _Optional[_Union[RunState, str]] = ..., submitted: _Optional[float] = ..., ended: _Optional[float] = ..., jobs: _Optional[_Iterable[_Union[RunStatus.Job, _Mapping]]] = ..., failure: _Optional[_Union[RunStatus.Failure, _Mapping]] = ..., mlflow_run_id: _Optional[str] = ..., is_workload: _Optional[bool] = ...) -> None: ...

class StoredRun(_message.Message):
    __slots__ = ("format_version", "tenant", "status", "spec_json", "sources", "outcome", "tasks", "artifacts", "owners", "workload", "shared_ids")
    class TasksEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class SharedIdsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    SPEC_JSON_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    ARTIFACTS_FIELD_NUMBER: _ClassVar[int]
    OWNERS_FIELD_NUMBER: _ClassVar[int]
    WORKLOAD_FIELD_NUMBER: _ClassVar[int]
    SHARED_IDS_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    tenant: str
    status: RunStatus
    spec_json: str
    sources: Sources
    outcome: Outcome
    tasks: _containers.ScalarMap[str, str]
    artifacts: _containers.RepeatedCompositeFieldContainer[_task_pb2.Artifact]
    owners: _containers.RepeatedScalarFieldContainer[str]
    workload: _workloads_pb2.Workload
    shared_ids: _containers.ScalarMap[str, str]
    def __init__(self, format_version: _Optional[int] = ..., tenant: _Optional[str] = ..., status: _Optional[_Union[RunStatus, _Mapping]] = ..., spec_json: _Optional[str] = ..., sources: _Optional[_Union[Sources, _Mapping]] = ..., outcome: _Optional[_Union[Outcome, _Mapping]] = ..., tasks: _Optional[_Mapping[str, str]] = ..., artifacts: _Optional[_Iterable[_Union[_task_pb2.Artifact, _Mapping]]] = ..., owners: _Optional[_Iterable[str]] = ..., workload: _Optional[_Union[_workloads_pb2.Workload, _Mapping]] = ..., shared_ids: _Optional[_Mapping[str, str]] = ...) -> None: ...
