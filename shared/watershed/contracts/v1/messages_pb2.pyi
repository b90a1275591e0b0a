from watershed.contracts.v1 import task_pb2 as _task_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Assignment(_message.Message):
    __slots__ = ("tenant", "run_id", "task", "not_before")
    TENANT_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    NOT_BEFORE_FIELD_NUMBER: _ClassVar[int]
    tenant: str
    run_id: str
    task: _task_pb2.Task
    not_before: float
    def __init__(self, tenant: _Optional[str] = ..., run_id: _Optional[str] = ..., task: _Optional[_Union[_task_pb2.Task, _Mapping]] = ..., not_before: _Optional[float] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("run_id", "task_id", "progress", "finished", "failure", "lost", "model_changed")
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    TASK_ID_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    FINISHED_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    LOST_FIELD_NUMBER: _ClassVar[int]
    MODEL_CHANGED_FIELD_NUMBER: _ClassVar[int]
    run_id: str
    task_id: str
    progress: float
    finished: bool
    failure: str
    lost: _task_pb2.Artifact
    model_changed: bool
    def __init__(self, run_id: _Optional[str] = ..., task_id: _Optional[str] = ..., progress: _Optional[float] = ..., finished: _Optional[bool] = ..., failure: _Optional[str] = ..., lost: _Optional[_Union[_task_pb2.Artifact, _Mapping]] = ..., model_changed: _Optional[bool] = ...) -> None: ...

class DeadLetter(_message.Message):
    __slots__ = ("topic", "partition", "offset", "cause", "run_id", "task_id")
    TOPIC_FIELD_NUMBER: _ClassVar[int]
    PARTITION_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    TASK_ID_FIELD_NUMBER: _ClassVar[int]
    topic: str
    partition: int
    offset: int
    cause: str
    run_id: str
    task_id: str
    def __init__(self, topic: _Optional[str] = ..., partition: _Optional[int] = ..., offset: _Optional[int] = ..., cause: _Optional[str] = ..., run_id: _Optional[str] = ..., task_id: _Optional[str] = ...) -> None: ...

class Claim(_message.Message):
    __slots__ = ("until", "holder", "attempts", "cause", "model_changed")
    class AttemptsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    HOLDER_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    MODEL_CHANGED_FIELD_NUMBER: _ClassVar[int]
    until: float
    holder: str
    attempts: _containers.ScalarMap[str, int]
    cause: str
    model_changed: bool
    def __init__(self, until: _Optional[float] = ..., holder: _Optional[str] = ..., attempts: _Optional[_Mapping[str, int]] = ..., cause: _Optional[str] = ..., model_changed: _Optional[bool] = ...) -> None: ...
