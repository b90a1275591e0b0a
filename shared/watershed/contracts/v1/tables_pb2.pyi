from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable
from typing import ClassVar as _ClassVar, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class Passage(_message.Message):
    __slots__ = ("id", "owner", "text")
    ID_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    id: str
    owner: str
    text: str
    def __init__(self, id: _Optional[str] = ..., owner: _Optional[str] = ..., text: _Optional[str] = ...) -> None: ...

class Prompt(_message.Message):
    __slots__ = ("id", "owner", "held_out", "prompt", "marked")
    ID_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    HELD_OUT_FIELD_NUMBER: _ClassVar[int]
    PROMPT_FIELD_NUMBER: _ClassVar[int]
    MARKED_FIELD_NUMBER: _ClassVar[int]
    id: str
    owner: str
    held_out: bool
    prompt: str
    marked: bool
    def __init__(self, id: _Optional[str] = ..., owner: _Optional[str] = ..., held_out: _Optional[bool] = ..., prompt: _Optional[str] = ..., marked: _Optional[bool] = ...) -> None: ...

class Response(_message.Message):
    __slots__ = ("id", "owner", "held_out", "prompt", "text", "marked", "failure", "top_tokens", "top_logprobs", "error")
    ID_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    HELD_OUT_FIELD_NUMBER: _ClassVar[int]
    PROMPT_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    MARKED_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    TOP_TOKENS_FIELD_NUMBER: _ClassVar[int]
    TOP_LOGPROBS_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    id: str
    owner: str
    held_out: bool
    prompt: str
    text: str
    marked: bool
    failure: str
    top_tokens: _containers.RepeatedScalarFieldContainer[str]
    top_logprobs: _containers.RepeatedScalarFieldContainer[float]
    error: str
    def __init__(self, id: _Optional[str] = ..., owner: _Optional[str] = ..., held_out: _Optional[bool] = ..., prompt: _Optional[str] = ..., text: _Optional[str] = ..., marked: _Optional[bool] = ..., failure: _Optional[str] = ..., top_tokens: _Optional[_Iterable[str]] = ..., top_logprobs: _Optional[_Iterable[float]] = ..., error: _Optional[str] = ...) -> None: ...

class Access(_message.Message):
    __slots__ = ("served", "chat", "dialect", "concurrency", "top_logprobs", "logprobs", "sample", "sample_logprob", "prompt_form", "reasoning", "sampled", "request_settings_json", "passed_control")
    SERVED_FIELD_NUMBER: _ClassVar[int]
    CHAT_FIELD_NUMBER: _ClassVar[int]
    DIALECT_FIELD_NUMBER: _ClassVar[int]
    CONCURRENCY_FIELD_NUMBER: _ClassVar[int]
    TOP_LOGPROBS_FIELD_NUMBER: _ClassVar[int]
    LOGPROBS_FIELD_NUMBER: _ClassVar[int]
    SAMPLE_FIELD_NUMBER: _ClassVar[int]
    SAMPLE_LOGPROB_FIELD_NUMBER: _ClassVar[int]
    PROMPT_FORM_FIELD_NUMBER: _ClassVar[int]
    REASONING_FIELD_NUMBER: _ClassVar[int]
    SAMPLED_FIELD_NUMBER: _ClassVar[int]
    REQUEST_SETTINGS_JSON_FIELD_NUMBER: _ClassVar[int]
    PASSED_CONTROL_FIELD_NUMBER: _ClassVar[int]
    served: str
    chat: bool
    dialect: int
    concurrency: int
    top_logprobs: bool
    logprobs: bool
    sample: str
    sample_logprob: float
    prompt_form: str
    reasoning: str
    sampled: bool
    request_settings_json: str
    passed_control: bool
    def __init__(self, served: _Optional[str] = ..., chat: _Optional[bool] = ..., dialect: _Optional[int] = ..., concurrency: _Optional[int] = ..., top_logprobs: _Optional[bool] = ..., logprobs: _Optional[bool] = ..., sample: _Optional[str] = ..., sample_logprob: _Optional[float] = ..., prompt_form: _Optional[str] = ..., reasoning: _Optional[str] = ..., sampled: _Optional[bool] = ..., request_settings_json: _Optional[str] = ..., passed_control: _Optional[bool] = ...) -> None: ...

class Pair(_message.Message):
    __slots__ = ("id", "owner", "first", "second")
    ID_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    FIRST_FIELD_NUMBER: _ClassVar[int]
    SECOND_FIELD_NUMBER: _ClassVar[int]
    id: str
    owner: str
    first: str
    second: str
    def __init__(self, id: _Optional[str] = ..., owner: _Optional[str] = ..., first: _Optional[str] = ..., second: _Optional[str] = ...) -> None: ...

class LedgerEntry(_message.Message):
    __slots__ = ("id", "owner", "first", "second", "first_published", "nonce", "key_fingerprint")
    ID_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    FIRST_FIELD_NUMBER: _ClassVar[int]
    SECOND_FIELD_NUMBER: _ClassVar[int]
    FIRST_PUBLISHED_FIELD_NUMBER: _ClassVar[int]
    NONCE_FIELD_NUMBER: _ClassVar[int]
    KEY_FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    id: str
    owner: str
    first: str
    second: str
    first_published: bool
    nonce: str
    key_fingerprint: str
    def __init__(self, id: _Optional[str] = ..., owner: _Optional[str] = ..., first: _Optional[str] = ..., second: _Optional[str] = ..., first_published: _Optional[bool] = ..., nonce: _Optional[str] = ..., key_fingerprint: _Optional[str] = ...) -> None: ...

class Marking(_message.Message):
    __slots__ = ("id", "owner", "rewrites_kept", "similarity", "rejections", "site_ids")
    ID_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    REWRITES_KEPT_FIELD_NUMBER: _ClassVar[int]
    SIMILARITY_FIELD_NUMBER: _ClassVar[int]
    REJECTIONS_FIELD_NUMBER: _ClassVar[int]
    SITE_IDS_FIELD_NUMBER: _ClassVar[int]
    id: str
    owner: str
    rewrites_kept: int
    similarity: float
    rejections: _containers.RepeatedScalarFieldContainer[str]
    site_ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, id: _Optional[str] = ..., owner: _Optional[str] = ..., rewrites_kept: _Optional[int] = ..., similarity: _Optional[float] = ..., rejections: _Optional[_Iterable[str]] = ..., site_ids: _Optional[_Iterable[str]] = ...) -> None: ...

class PairLogprobs(_message.Message):
    __slots__ = ("id", "owner", "first", "second", "error")
    ID_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    FIRST_FIELD_NUMBER: _ClassVar[int]
    SECOND_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    id: str
    owner: str
    first: _containers.RepeatedScalarFieldContainer[float]
    second: _containers.RepeatedScalarFieldContainer[float]
    error: str
    def __init__(self, id: _Optional[str] = ..., owner: _Optional[str] = ..., first: _Optional[_Iterable[float]] = ..., second: _Optional[_Iterable[float]] = ..., error: _Optional[str] = ...) -> None: ...

class TrainingStep(_message.Message):
    __slots__ = ("step", "loss", "tokens")
    STEP_FIELD_NUMBER: _ClassVar[int]
    LOSS_FIELD_NUMBER: _ClassVar[int]
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    step: int
    loss: float
    tokens: int
    def __init__(self, step: _Optional[int] = ..., loss: _Optional[float] = ..., tokens: _Optional[int] = ...) -> None: ...

class Score(_message.Message):
    __slots__ = ("id", "owner", "held_out", "tokens_scored", "z")
    ID_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    HELD_OUT_FIELD_NUMBER: _ClassVar[int]
    TOKENS_SCORED_FIELD_NUMBER: _ClassVar[int]
    Z_FIELD_NUMBER: _ClassVar[int]
    id: str
    owner: str
    held_out: bool
    tokens_scored: int
    z: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, id: _Optional[str] = ..., owner: _Optional[str] = ..., held_out: _Optional[bool] = ..., tokens_scored: _Optional[int] = ..., z: _Optional[_Iterable[float]] = ...) -> None: ...

class TestResult(_message.Message):
    __slots__ = ("owner", "name", "access", "exact", "log_p", "z", "evidence", "tried", "window", "log_p_without_missing", "z_without_missing", "correct")
    OWNER_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    ACCESS_FIELD_NUMBER: _ClassVar[int]
    EXACT_FIELD_NUMBER: _ClassVar[int]
    LOG_P_FIELD_NUMBER: _ClassVar[int]
    Z_FIELD_NUMBER: _ClassVar[int]
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    TRIED_FIELD_NUMBER: _ClassVar[int]
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    LOG_P_WITHOUT_MISSING_FIELD_NUMBER: _ClassVar[int]
    Z_WITHOUT_MISSING_FIELD_NUMBER: _ClassVar[int]
    CORRECT_FIELD_NUMBER: _ClassVar[int]
    owner: str
    name: str
    access: str
    exact: bool
    log_p: float
    z: float
    evidence: int
    tried: int
    window: int
    log_p_without_missing: float
    z_without_missing: float
    correct: int
    def __init__(self, owner: _Optional[str] = ..., name: _Optional[str] = ..., access: _Optional[str] = ..., exact: _Optional[bool] = ..., log_p: _Optional[float] = ..., z: _Optional[float] = ..., evidence: _Optional[int] = ..., tried: _Optional[int] = ..., window: _Optional[int] = ..., log_p_without_missing: _Optional[float] = ..., z_without_missing: _Optional[float] = ..., correct: _Optional[int] = ...) -> None: ...

class CanaryFact(_message.Message):
    __slots__ = ("id", "owner", "prompt", "values", "nonce", "adaptive")
    ID_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    PROMPT_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    NONCE_FIELD_NUMBER: _ClassVar[int]
    ADAPTIVE_FIELD_NUMBER: _ClassVar[int]
    id: str
    owner: str
    prompt: str
    values: _containers.RepeatedScalarFieldContainer[str]
    nonce: str
    adaptive: bool
    def __init__(self, id: _Optional[str] = ..., owner: _Optional[str] = ..., prompt: _Optional[str] = ..., values: _Optional[_Iterable[str]] = ..., nonce: _Optional[str] = ..., adaptive: _Optional[bool] = ...) -> None: ...

class PairRole(_message.Message):
    __slots__ = ("id", "owner", "window", "withheld", "adaptive")
    ID_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    WITHHELD_FIELD_NUMBER: _ClassVar[int]
    ADAPTIVE_FIELD_NUMBER: _ClassVar[int]
    id: str
    owner: str
    window: int
    withheld: bool
    adaptive: bool
    def __init__(self, id: _Optional[str] = ..., owner: _Optional[str] = ..., window: _Optional[int] = ..., withheld: _Optional[bool] = ..., adaptive: _Optional[bool] = ...) -> None: ...

class CodeTests(_message.Message):
    __slots__ = ("id", "tests")
    ID_FIELD_NUMBER: _ClassVar[int]
    TESTS_FIELD_NUMBER: _ClassVar[int]
    id: str
    tests: str
    def __init__(self, id: _Optional[str] = ..., tests: _Optional[str] = ...) -> None: ...

class CodeCheck(_message.Message):
    __slots__ = ("id", "owner", "original_passes", "release_passes")
    ID_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    ORIGINAL_PASSES_FIELD_NUMBER: _ClassVar[int]
    RELEASE_PASSES_FIELD_NUMBER: _ClassVar[int]
    id: str
    owner: str
    original_passes: bool
    release_passes: bool
    def __init__(self, id: _Optional[str] = ..., owner: _Optional[str] = ..., original_passes: _Optional[bool] = ..., release_passes: _Optional[bool] = ...) -> None: ...

class Embedding(_message.Message):
    __slots__ = ("id", "vector")
    ID_FIELD_NUMBER: _ClassVar[int]
    VECTOR_FIELD_NUMBER: _ClassVar[int]
    id: str
    vector: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, id: _Optional[str] = ..., vector: _Optional[_Iterable[float]] = ...) -> None: ...

class Review(_message.Message):
    __slots__ = ("id", "owner", "similarity", "similarity_to_original", "failure")
    ID_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    SIMILARITY_FIELD_NUMBER: _ClassVar[int]
    SIMILARITY_TO_ORIGINAL_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    id: str
    owner: str
    similarity: float
    similarity_to_original: float
    failure: str
    def __init__(self, id: _Optional[str] = ..., owner: _Optional[str] = ..., similarity: _Optional[float] = ..., similarity_to_original: _Optional[float] = ..., failure: _Optional[str] = ...) -> None: ...

class Likelihood(_message.Message):
    __slots__ = ("id", "owner", "tokens", "loss", "zlib_ratio", "min_k", "min_k_pp")
    ID_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    LOSS_FIELD_NUMBER: _ClassVar[int]
    ZLIB_RATIO_FIELD_NUMBER: _ClassVar[int]
    MIN_K_FIELD_NUMBER: _ClassVar[int]
    MIN_K_PP_FIELD_NUMBER: _ClassVar[int]
    id: str
    owner: str
    tokens: int
    loss: float
    zlib_ratio: float
    min_k: float
    min_k_pp: float
    def __init__(self, id: _Optional[str] = ..., owner: _Optional[str] = ..., tokens: _Optional[int] = ..., loss: _Optional[float] = ..., zlib_ratio: _Optional[float] = ..., min_k: _Optional[float] = ..., min_k_pp: _Optional[float] = ...) -> None: ...

class Judgement(_message.Message):
    __slots__ = ("id", "owner", "label")
    ID_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    id: str
    owner: str
    label: str
    def __init__(self, id: _Optional[str] = ..., owner: _Optional[str] = ..., label: _Optional[str] = ...) -> None: ...

class TaskScores(_message.Message):
    __slots__ = ("task", "metric", "scores")
    TASK_FIELD_NUMBER: _ClassVar[int]
    METRIC_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    task: str
    metric: str
    scores: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, task: _Optional[str] = ..., metric: _Optional[str] = ..., scores: _Optional[_Iterable[float]] = ...) -> None: ...

class Measure(_message.Message):
    __slots__ = ("table", "row", "column", "value", "draws", "source")
    TABLE_FIELD_NUMBER: _ClassVar[int]
    ROW_FIELD_NUMBER: _ClassVar[int]
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    DRAWS_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    table: str
    row: str
    column: str
    value: float
    draws: _containers.RepeatedScalarFieldContainer[float]
    source: str
    def __init__(self, table: _Optional[str] = ..., row: _Optional[str] = ..., column: _Optional[str] = ..., value: _Optional[float] = ..., draws: _Optional[_Iterable[float]] = ..., source: _Optional[str] = ...) -> None: ...

class Drafts(_message.Message):
    __slots__ = ("id", "rewrites", "similarities", "rejections", "first_logprobs", "second_logprobs")
    ID_FIELD_NUMBER: _ClassVar[int]
    REWRITES_FIELD_NUMBER: _ClassVar[int]
    SIMILARITIES_FIELD_NUMBER: _ClassVar[int]
    REJECTIONS_FIELD_NUMBER: _ClassVar[int]
    FIRST_LOGPROBS_FIELD_NUMBER: _ClassVar[int]
    SECOND_LOGPROBS_FIELD_NUMBER: _ClassVar[int]
    id: str
    rewrites: _containers.RepeatedScalarFieldContainer[str]
    similarities: _containers.RepeatedScalarFieldContainer[float]
    rejections: _containers.RepeatedScalarFieldContainer[str]
    first_logprobs: _containers.RepeatedScalarFieldContainer[float]
    second_logprobs: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, id: _Optional[str] = ..., rewrites: _Optional[_Iterable[str]] = ..., similarities: _Optional[_Iterable[float]] = ..., rejections: _Optional[_Iterable[str]] = ..., first_logprobs: _Optional[_Iterable[float]] = ..., second_logprobs: _Optional[_Iterable[float]] = ...) -> None: ...
