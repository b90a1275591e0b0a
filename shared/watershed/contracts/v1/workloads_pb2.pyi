from watershed.contracts.v1 import stages_pb2 as _stages_pb2
from watershed.contracts.v1 import task_pb2 as _task_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Workload(_message.Message):
    __slots__ = ("draft", "probe", "query", "canary", "fingerprint")
    DRAFT_FIELD_NUMBER: _ClassVar[int]
    PROBE_FIELD_NUMBER: _ClassVar[int]
    QUERY_FIELD_NUMBER: _ClassVar[int]
    CANARY_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    draft: DraftWorkload
    probe: ProbeWorkload
    query: QueryWorkload
    canary: CanaryWorkload
    fingerprint: FingerprintWorkload
    def __init__(self, draft: _Optional[_Union[DraftWorkload, _Mapping]] = ..., probe: _Optional[_Union[ProbeWorkload, _Mapping]] = ..., query: _Optional[_Union[QueryWorkload, _Mapping]] = ..., canary: _Optional[_Union[CanaryWorkload, _Mapping]] = ..., fingerprint: _Optional[_Union[FingerprintWorkload, _Mapping]] = ...) -> None: ...

class TaskInputs(_message.Message):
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

class ModelClient(_message.Message):
    __slots__ = ("params", "weights")
    class WeightsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _task_pb2.Artifact
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_task_pb2.Artifact, _Mapping]] = ...) -> None: ...
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    params: _stages_pb2.GenerateParams
    weights: _containers.MessageMap[str, _task_pb2.Artifact]
    def __init__(self, params: _Optional[_Union[_stages_pb2.GenerateParams, _Mapping]] = ..., weights: _Optional[_Mapping[str, _task_pb2.Artifact]] = ...) -> None: ...

class QueryConfig(_message.Message):
    __slots__ = ("key_prompt_tokens", "key_new_tokens", "key_temperature", "twin_new_tokens", "chat_new_tokens", "canary_new_tokens", "question_new_tokens")
    KEY_PROMPT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    KEY_NEW_TOKENS_FIELD_NUMBER: _ClassVar[int]
    KEY_TEMPERATURE_FIELD_NUMBER: _ClassVar[int]
    TWIN_NEW_TOKENS_FIELD_NUMBER: _ClassVar[int]
    CHAT_NEW_TOKENS_FIELD_NUMBER: _ClassVar[int]
    CANARY_NEW_TOKENS_FIELD_NUMBER: _ClassVar[int]
    QUESTION_NEW_TOKENS_FIELD_NUMBER: _ClassVar[int]
    key_prompt_tokens: int
    key_new_tokens: int
    key_temperature: float
    twin_new_tokens: int
    chat_new_tokens: int
    canary_new_tokens: int
    question_new_tokens: int
    def __init__(self, key_prompt_tokens: _Optional[int] = ..., key_new_tokens: _Optional[int] = ..., key_temperature: _Optional[float] = ..., twin_new_tokens: _Optional[int] = ..., chat_new_tokens: _Optional[int] = ..., canary_new_tokens: _Optional[int] = ..., question_new_tokens: _Optional[int] = ...) -> None: ...

class DraftWorkload(_message.Message):
    __slots__ = ("params", "shards")
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    SHARDS_FIELD_NUMBER: _ClassVar[int]
    params: _stages_pb2.WatermarkParams
    shards: _containers.RepeatedCompositeFieldContainer[TaskInputs]
    def __init__(self, params: _Optional[_Union[_stages_pb2.WatermarkParams, _Mapping]] = ..., shards: _Optional[_Iterable[_Union[TaskInputs, _Mapping]]] = ...) -> None: ...

class ProbeWorkload(_message.Message):
    __slots__ = ("suspect", "audit_id", "allow_failed_control", "prompt_form")
    SUSPECT_FIELD_NUMBER: _ClassVar[int]
    AUDIT_ID_FIELD_NUMBER: _ClassVar[int]
    ALLOW_FAILED_CONTROL_FIELD_NUMBER: _ClassVar[int]
    PROMPT_FORM_FIELD_NUMBER: _ClassVar[int]
    suspect: ModelClient
    audit_id: str
    allow_failed_control: bool
    prompt_form: str
    def __init__(self, suspect: _Optional[_Union[ModelClient, _Mapping]] = ..., audit_id: _Optional[str] = ..., allow_failed_control: _Optional[bool] = ..., prompt_form: _Optional[str] = ...) -> None: ...

class QueryWorkload(_message.Message):
    __slots__ = ("suspect", "reference", "query_config", "key_prompts", "twin_prompts", "pairs", "top_logprobs")
    SUSPECT_FIELD_NUMBER: _ClassVar[int]
    REFERENCE_FIELD_NUMBER: _ClassVar[int]
    QUERY_CONFIG_FIELD_NUMBER: _ClassVar[int]
    KEY_PROMPTS_FIELD_NUMBER: _ClassVar[int]
    TWIN_PROMPTS_FIELD_NUMBER: _ClassVar[int]
    PAIRS_FIELD_NUMBER: _ClassVar[int]
    TOP_LOGPROBS_FIELD_NUMBER: _ClassVar[int]
    suspect: ModelClient
    reference: ModelClient
    query_config: QueryConfig
    key_prompts: _containers.RepeatedCompositeFieldContainer[_task_pb2.Artifact]
    twin_prompts: _containers.RepeatedCompositeFieldContainer[_task_pb2.Artifact]
    pairs: _containers.RepeatedCompositeFieldContainer[_task_pb2.Artifact]
    top_logprobs: bool
    def __init__(self, suspect: _Optional[_Union[ModelClient, _Mapping]] = ..., reference: _Optional[_Union[ModelClient, _Mapping]] = ..., query_config: _Optional[_Union[QueryConfig, _Mapping]] = ..., key_prompts: _Optional[_Iterable[_Union[_task_pb2.Artifact, _Mapping]]] = ..., twin_prompts: _Optional[_Iterable[_Union[_task_pb2.Artifact, _Mapping]]] = ..., pairs: _Optional[_Iterable[_Union[_task_pb2.Artifact, _Mapping]]] = ..., top_logprobs: _Optional[bool] = ...) -> None: ...

class CanaryWorkload(_message.Message):
    __slots__ = ("suspect", "query_config", "prompts")
    SUSPECT_FIELD_NUMBER: _ClassVar[int]
    QUERY_CONFIG_FIELD_NUMBER: _ClassVar[int]
    PROMPTS_FIELD_NUMBER: _ClassVar[int]
    suspect: ModelClient
    query_config: QueryConfig
    prompts: _containers.RepeatedCompositeFieldContainer[_task_pb2.Artifact]
    def __init__(self, suspect: _Optional[_Union[ModelClient, _Mapping]] = ..., query_config: _Optional[_Union[QueryConfig, _Mapping]] = ..., prompts: _Optional[_Iterable[_Union[_task_pb2.Artifact, _Mapping]]] = ...) -> None: ...

class FingerprintWorkload(_message.Message):
    __slots__ = ("client", "shards", "uses_logprobs")
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    SHARDS_FIELD_NUMBER: _ClassVar[int]
    USES_LOGPROBS_FIELD_NUMBER: _ClassVar[int]
    client: ModelClient
    shards: _containers.RepeatedCompositeFieldContainer[_task_pb2.Artifact]
    uses_logprobs: bool
    def __init__(self, client: _Optional[_Union[ModelClient, _Mapping]] = ..., shards: _Optional[_Iterable[_Union[_task_pb2.Artifact, _Mapping]]] = ..., uses_logprobs: _Optional[bool] = ...) -> None: ...
