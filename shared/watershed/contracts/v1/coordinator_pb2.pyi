from watershed.contracts.v1 import run_pb2 as _run_pb2
from watershed.contracts.v1 import task_pb2 as _task_pb2
from watershed.contracts.v1 import workloads_pb2 as _workloads_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class UploadRequest(_message.Message):
    __slots__ = ("shelf", "chunk")
    SHELF_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    shelf: str
    chunk: bytes
    def __init__(self, shelf: _Optional[str] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class UploadResponse(_message.Message):
    __slots__ = ("artifact",)
    ARTIFACT_FIELD_NUMBER: _ClassVar[int]
    artifact: _task_pb2.Artifact
    def __init__(self, artifact: _Optional[_Union[_task_pb2.Artifact, _Mapping]] = ...) -> None: ...

class SubmitRequest(_message.Message):
    __slots__ = ("spec_json", "corpus", "models")
    class Folder(_message.Message):
        __slots__ = ("files",)
        class FilesEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: str
            value: _task_pb2.Artifact
            def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_task_pb2.Artifact, _Mapping]] = ...) -> None: ...
        FILES_FIELD_NUMBER: _ClassVar[int]
        files: _containers.MessageMap[str, _task_pb2.Artifact]
        def __init__(self, files: _Optional[_Mapping[str, _task_pb2.Artifact]] = ...) -> None: ...
    class ModelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: SubmitRequest.Folder
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[SubmitRequest.Folder, _Mapping]] = ...) -> None: ...
    SPEC_JSON_FIELD_NUMBER: _ClassVar[int]
    CORPUS_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    spec_json: str
    corpus: _containers.RepeatedCompositeFieldContainer[_task_pb2.Artifact]
    models: _containers.MessageMap[str, SubmitRequest.Folder]
    def __init__(self, spec_json: _Optional[str] = ..., corpus: _Optional[_Iterable[_Union[_task_pb2.Artifact, _Mapping]]] = ..., models: _Optional[_Mapping[str, SubmitRequest.Folder]] = ...) -> None: ...

class SubmitResponse(_message.Message):
    __slots__ = ("status",)
    STATUS_FIELD_NUMBER: _ClassVar[int]
    status: _run_pb2.RunStatus
    def __init__(self, status: _Optional[_Union[_run_pb2.RunStatus, _Mapping]] = ...) -> None: ...

class SubmitWorkloadRequest(_message.Message):
    __slots__ = ("workload", "uploads", "owners")
    class UploadsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _task_pb2.Artifact
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_task_pb2.Artifact, _Mapping]] = ...) -> None: ...
    WORKLOAD_FIELD_NUMBER: _ClassVar[int]
    UPLOADS_FIELD_NUMBER: _ClassVar[int]
    OWNERS_FIELD_NUMBER: _ClassVar[int]
    workload: _workloads_pb2.Workload
    uploads: _containers.MessageMap[str, _task_pb2.Artifact]
    owners: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, workload: _Optional[_Union[_workloads_pb2.Workload, _Mapping]] = ..., uploads: _Optional[_Mapping[str, _task_pb2.Artifact]] = ..., owners: _Optional[_Iterable[str]] = ...) -> None: ...

class SubmitWorkloadResponse(_message.Message):
    __slots__ = ("status", "implementations")
    class ImplementationsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    STATUS_FIELD_NUMBER: _ClassVar[int]
    IMPLEMENTATIONS_FIELD_NUMBER: _ClassVar[int]
    status: _run_pb2.RunStatus
    implementations: _containers.ScalarMap[str, str]
    def __init__(self, status: _Optional[_Union[_run_pb2.RunStatus, _Mapping]] = ..., implementations: _Optional[_Mapping[str, str]] = ...) -> None: ...

class FollowRequest(_message.Message):
    __slots__ = ("run_id", "include_records")
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_RECORDS_FIELD_NUMBER: _ClassVar[int]
    run_id: str
    include_records: bool
    def __init__(self, run_id: _Optional[str] = ..., include_records: _Optional[bool] = ...) -> None: ...

class FollowResponse(_message.Message):
    __slots__ = ("status", "record")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    RECORD_FIELD_NUMBER: _ClassVar[int]
    status: _run_pb2.RunStatus
    record: _task_pb2.Record
    def __init__(self, status: _Optional[_Union[_run_pb2.RunStatus, _Mapping]] = ..., record: _Optional[_Union[_task_pb2.Record, _Mapping]] = ...) -> None: ...

class ListRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListResponse(_message.Message):
    __slots__ = ("status",)
    STATUS_FIELD_NUMBER: _ClassVar[int]
    status: _run_pb2.RunStatus
    def __init__(self, status: _Optional[_Union[_run_pb2.RunStatus, _Mapping]] = ...) -> None: ...

class CancelRequest(_message.Message):
    __slots__ = ("run_id",)
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    run_id: str
    def __init__(self, run_id: _Optional[str] = ...) -> None: ...

class CancelResponse(_message.Message):
    __slots__ = ("status",)
    STATUS_FIELD_NUMBER: _ClassVar[int]
    status: _run_pb2.RunStatus
    def __init__(self, status: _Optional[_Union[_run_pb2.RunStatus, _Mapping]] = ...) -> None: ...

class FetchRequest(_message.Message):
    __slots__ = ("run_id",)
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    run_id: str
    def __init__(self, run_id: _Optional[str] = ...) -> None: ...

class FetchResponse(_message.Message):
    __slots__ = ("name", "chunk")
    NAME_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    name: str
    chunk: bytes
    def __init__(self, name: _Optional[str] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class DownloadRequest(_message.Message):
    __slots__ = ("artifact",)
    ARTIFACT_FIELD_NUMBER: _ClassVar[int]
    artifact: _task_pb2.Artifact
    def __init__(self, artifact: _Optional[_Union[_task_pb2.Artifact, _Mapping]] = ...) -> None: ...

class DownloadResponse(_message.Message):
    __slots__ = ("chunk",)
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    chunk: bytes
    def __init__(self, chunk: _Optional[bytes] = ...) -> None: ...

class CollectRequest(_message.Message):
    __slots__ = ("keep_days", "erase_owner", "dry_run")
    KEEP_DAYS_FIELD_NUMBER: _ClassVar[int]
    ERASE_OWNER_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    keep_days: float
    erase_owner: str
    dry_run: bool
    def __init__(self, keep_days: _Optional[float] = ..., erase_owner: _Optional[str] = ..., dry_run: _Optional[bool] = ...) -> None: ...

class CollectResponse(_message.Message):
    __slots__ = ("run_ids", "objects", "size_bytes")
    RUN_IDS_FIELD_NUMBER: _ClassVar[int]
    OBJECTS_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    run_ids: _containers.RepeatedScalarFieldContainer[str]
    objects: int
    size_bytes: int
    def __init__(self, run_ids: _Optional[_Iterable[str]] = ..., objects: _Optional[int] = ..., size_bytes: _Optional[int] = ...) -> None: ...
