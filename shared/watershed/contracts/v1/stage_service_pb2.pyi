from google.protobuf import any_pb2 as _any_pb2
from watershed.contracts.v1 import task_pb2 as _task_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class DescribeRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class DescribeResponse(_message.Message):
    __slots__ = ("stage",)
    STAGE_FIELD_NUMBER: _ClassVar[int]
    stage: str
    def __init__(self, stage: _Optional[str] = ...) -> None: ...

class RunRequest(_message.Message):
    __slots__ = ("params", "inputs", "outputs", "key_files", "checkpoint")
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    KEY_FILES_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    params: _any_pb2.Any
    inputs: str
    outputs: str
    key_files: _containers.RepeatedScalarFieldContainer[str]
    checkpoint: str
    def __init__(self, params: _Optional[_Union[_any_pb2.Any, _Mapping]] = ..., inputs: _Optional[str] = ..., outputs: _Optional[str] = ..., key_files: _Optional[_Iterable[str]] = ..., checkpoint: _Optional[str] = ...) -> None: ...

class RunResponse(_message.Message):
    __slots__ = ("progress", "checkpoint_written", "summary")
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_WRITTEN_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    progress: float
    checkpoint_written: bool
    summary: _task_pb2.Summary
    def __init__(self, progress: _Optional[float] = ..., checkpoint_written: _Optional[bool] = ..., summary: _Optional[_Union[_task_pb2.Summary, _Mapping]] = ...) -> None: ...
