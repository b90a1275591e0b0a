from google.protobuf import any_pb2 as _any_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Artifact(_message.Message):
    __slots__ = ("digest", "size_bytes", "shelf")
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    SHELF_FIELD_NUMBER: _ClassVar[int]
    digest: str
    size_bytes: int
    shelf: str
    def __init__(self, digest: _Optional[str] = ..., size_bytes: _Optional[int] = ..., shelf: _Optional[str] = ...) -> None: ...

class Task(_message.Message):
    __slots__ = ("id", "stage", "label", "params", "inputs", "code")
    class InputsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Artifact
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Artifact, _Mapping]] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    STAGE_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    id: str
    stage: str
    label: str
    params: _any_pb2.Any
    inputs: _containers.MessageMap[str, Artifact]
    code: str
    def __init__(self, id: _Optional[str] = ..., stage: _Optional[str] = ..., label: _Optional[str] = ..., params: _Optional[_Union[_any_pb2.Any, _Mapping]] = ..., inputs: _Optional[_Mapping[str, Artifact]] = ..., code: _Optional[str] = ...) -> None: ...

class Record(_message.Message):
    __slots__ = ("format_version", "task_id", "stage", "outputs", "summary", "seconds")
    class OutputsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Artifact
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Artifact, _Mapping]] = ...) -> None: ...
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    TASK_ID_FIELD_NUMBER: _ClassVar[int]
    STAGE_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    task_id: str
    stage: str
    outputs: _containers.MessageMap[str, Artifact]
    summary: Summary
    seconds: float
    def __init__(self, format_version: _Optional[int] = ..., task_id: _Optional[str] = ..., stage: _Optional[str] = ..., outputs: _Optional[_Mapping[str, Artifact]] = ..., summary: _Optional[_Union[Summary, _Mapping]] = ..., seconds: _Optional[float] = ...) -> None: ...

class Summary(_message.Message):
    __slots__ = ("counts", "owners", "volumes")
    class CountsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class VolumesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    OWNERS_FIELD_NUMBER: _ClassVar[int]
    VOLUMES_FIELD_NUMBER: _ClassVar[int]
    counts: _containers.ScalarMap[str, int]
    owners: _containers.RepeatedCompositeFieldContainer[Owner]
    volumes: _containers.ScalarMap[str, int]
    def __init__(self, counts: _Optional[_Mapping[str, int]] = ..., owners: _Optional[_Iterable[_Union[Owner, _Mapping]]] = ..., volumes: _Optional[_Mapping[str, int]] = ...) -> None: ...

class Owner(_message.Message):
    __slots__ = ("name", "member", "train_passages", "held_out_passages")
    NAME_FIELD_NUMBER: _ClassVar[int]
    MEMBER_FIELD_NUMBER: _ClassVar[int]
    TRAIN_PASSAGES_FIELD_NUMBER: _ClassVar[int]
    HELD_OUT_PASSAGES_FIELD_NUMBER: _ClassVar[int]
    name: str
    member: bool
    train_passages: int
    held_out_passages: int
    def __init__(self, name: _Optional[str] = ..., member: _Optional[bool] = ..., train_passages: _Optional[int] = ..., held_out_passages: _Optional[int] = ...) -> None: ...
