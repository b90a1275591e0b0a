from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ModelRef(_message.Message):
    __slots__ = ("name", "revision", "precision")
    NAME_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    PRECISION_FIELD_NUMBER: _ClassVar[int]
    name: str
    revision: str
    precision: str
    def __init__(self, name: _Optional[str] = ..., revision: _Optional[str] = ..., precision: _Optional[str] = ...) -> None: ...

class KeyRef(_message.Message):
    __slots__ = ("owner", "fingerprint", "benchmark_seed", "scheme", "params_json", "source_digest", "model")
    OWNER_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    BENCHMARK_SEED_FIELD_NUMBER: _ClassVar[int]
    SCHEME_FIELD_NUMBER: _ClassVar[int]
    PARAMS_JSON_FIELD_NUMBER: _ClassVar[int]
    SOURCE_DIGEST_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    owner: str
    fingerprint: str
    benchmark_seed: int
    scheme: str
    params_json: str
    source_digest: str
    model: str
    def __init__(self, owner: _Optional[str] = ..., fingerprint: _Optional[str] = ..., benchmark_seed: _Optional[int] = ..., scheme: _Optional[str] = ..., params_json: _Optional[str] = ..., source_digest: _Optional[str] = ..., model: _Optional[str] = ...) -> None: ...

class Sampling(_message.Message):
    __slots__ = ("temperature", "top_k", "top_p")
    TEMPERATURE_FIELD_NUMBER: _ClassVar[int]
    TOP_K_FIELD_NUMBER: _ClassVar[int]
    TOP_P_FIELD_NUMBER: _ClassVar[int]
    temperature: float
    top_k: int
    top_p: float
    def __init__(self, temperature: _Optional[float] = ..., top_k: _Optional[int] = ..., top_p: _Optional[float] = ...) -> None: ...

class Operation(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class PartitionParams(_message.Message):
    __slots__ = ("corpus", "owners", "splits", "audit_prompts", "prompt_tokens", "shard_size", "seed", "background", "adopt_release", "adopt_responses", "prompt_originals", "prompt_pairs", "prompt_sites", "withheld")
    class Corpus(_message.Message):
        __slots__ = ("dataset", "text_column", "unit", "min_words", "max_words", "layout", "revision", "subset", "split", "max_documents")
        DATASET_FIELD_NUMBER: _ClassVar[int]
        TEXT_COLUMN_FIELD_NUMBER: _ClassVar[int]
        UNIT_FIELD_NUMBER: _ClassVar[int]
        MIN_WORDS_FIELD_NUMBER: _ClassVar[int]
        MAX_WORDS_FIELD_NUMBER: _ClassVar[int]
        LAYOUT_FIELD_NUMBER: _ClassVar[int]
        REVISION_FIELD_NUMBER: _ClassVar[int]
        SUBSET_FIELD_NUMBER: _ClassVar[int]
        SPLIT_FIELD_NUMBER: _ClassVar[int]
        MAX_DOCUMENTS_FIELD_NUMBER: _ClassVar[int]
        dataset: str
        text_column: str
        unit: str
        min_words: int
        max_words: int
        layout: str
        revision: str
        subset: str
        split: _containers.RepeatedScalarFieldContainer[str]
        max_documents: int
        def __init__(self, dataset: _Optional[str] = ..., text_column: _Optional[str] = ..., unit: _Optional[str] = ..., min_words: _Optional[int] = ..., max_words: _Optional[int] = ..., layout: _Optional[str] = ..., revision: _Optional[str] = ..., subset: _Optional[str] = ..., split: _Optional[_Iterable[str]] = ..., max_documents: _Optional[int] = ...) -> None: ...
    class Owners(_message.Message):
        __slots__ = ("by", "column", "names", "count", "non_member_count", "non_member_names")
        BY_FIELD_NUMBER: _ClassVar[int]
        COLUMN_FIELD_NUMBER: _ClassVar[int]
        NAMES_FIELD_NUMBER: _ClassVar[int]
        COUNT_FIELD_NUMBER: _ClassVar[int]
        NON_MEMBER_COUNT_FIELD_NUMBER: _ClassVar[int]
        NON_MEMBER_NAMES_FIELD_NUMBER: _ClassVar[int]
        by: str
        column: str
        names: _containers.RepeatedScalarFieldContainer[str]
        count: int
        non_member_count: int
        non_member_names: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, by: _Optional[str] = ..., column: _Optional[str] = ..., names: _Optional[_Iterable[str]] = ..., count: _Optional[int] = ..., non_member_count: _Optional[int] = ..., non_member_names: _Optional[_Iterable[str]] = ...) -> None: ...
    class Splits(_message.Message):
        __slots__ = ("train", "held_out", "background", "background_share")
        TRAIN_FIELD_NUMBER: _ClassVar[int]
        HELD_OUT_FIELD_NUMBER: _ClassVar[int]
        BACKGROUND_FIELD_NUMBER: _ClassVar[int]
        BACKGROUND_SHARE_FIELD_NUMBER: _ClassVar[int]
        train: int
        held_out: int
        background: int
        background_share: float
        def __init__(self, train: _Optional[int] = ..., held_out: _Optional[int] = ..., background: _Optional[int] = ..., background_share: _Optional[float] = ...) -> None: ...
    CORPUS_FIELD_NUMBER: _ClassVar[int]
    OWNERS_FIELD_NUMBER: _ClassVar[int]
    SPLITS_FIELD_NUMBER: _ClassVar[int]
    AUDIT_PROMPTS_FIELD_NUMBER: _ClassVar[int]
    PROMPT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    SHARD_SIZE_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    BACKGROUND_FIELD_NUMBER: _ClassVar[int]
    ADOPT_RELEASE_FIELD_NUMBER: _ClassVar[int]
    ADOPT_RESPONSES_FIELD_NUMBER: _ClassVar[int]
    PROMPT_ORIGINALS_FIELD_NUMBER: _ClassVar[int]
    PROMPT_PAIRS_FIELD_NUMBER: _ClassVar[int]
    PROMPT_SITES_FIELD_NUMBER: _ClassVar[int]
    WITHHELD_FIELD_NUMBER: _ClassVar[int]
    corpus: PartitionParams.Corpus
    owners: PartitionParams.Owners
    splits: PartitionParams.Splits
    audit_prompts: int
    prompt_tokens: int
    shard_size: int
    seed: int
    background: PartitionParams.Corpus
    adopt_release: Operation
    adopt_responses: Operation
    prompt_originals: Operation
    prompt_pairs: Operation
    prompt_sites: Operation
    withheld: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, corpus: _Optional[_Union[PartitionParams.Corpus, _Mapping]] = ..., owners: _Optional[_Union[PartitionParams.Owners, _Mapping]] = ..., splits: _Optional[_Union[PartitionParams.Splits, _Mapping]] = ..., audit_prompts: _Optional[int] = ..., prompt_tokens: _Optional[int] = ..., shard_size: _Optional[int] = ..., seed: _Optional[int] = ..., background: _Optional[_Union[PartitionParams.Corpus, _Mapping]] = ..., adopt_release: _Optional[_Union[Operation, _Mapping]] = ..., adopt_responses: _Optional[_Union[Operation, _Mapping]] = ..., prompt_originals: _Optional[_Union[Operation, _Mapping]] = ..., prompt_pairs: _Optional[_Union[Operation, _Mapping]] = ..., prompt_sites: _Optional[_Union[Operation, _Mapping]] = ..., withheld: _Optional[_Iterable[str]] = ...) -> None: ...

class WatermarkParams(_message.Message):
    __slots__ = ("model", "embedder", "keys", "instruction", "sampling", "gate", "twins", "nonce", "seed", "language", "draft", "adopt_release", "gate_sites", "entailment_model")
    class Gate(_message.Message):
        __slots__ = ("min_similarity", "max_attempts", "strict")
        MIN_SIMILARITY_FIELD_NUMBER: _ClassVar[int]
        MAX_ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
        STRICT_FIELD_NUMBER: _ClassVar[int]
        min_similarity: float
        max_attempts: int
        strict: bool
        def __init__(self, min_similarity: _Optional[float] = ..., max_attempts: _Optional[int] = ..., strict: _Optional[bool] = ...) -> None: ...
    MODEL_FIELD_NUMBER: _ClassVar[int]
    EMBEDDER_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTION_FIELD_NUMBER: _ClassVar[int]
    SAMPLING_FIELD_NUMBER: _ClassVar[int]
    GATE_FIELD_NUMBER: _ClassVar[int]
    TWINS_FIELD_NUMBER: _ClassVar[int]
    NONCE_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    LANGUAGE_FIELD_NUMBER: _ClassVar[int]
    DRAFT_FIELD_NUMBER: _ClassVar[int]
    ADOPT_RELEASE_FIELD_NUMBER: _ClassVar[int]
    GATE_SITES_FIELD_NUMBER: _ClassVar[int]
    ENTAILMENT_MODEL_FIELD_NUMBER: _ClassVar[int]
    model: ModelRef
    embedder: ModelRef
    keys: _containers.RepeatedCompositeFieldContainer[KeyRef]
    instruction: str
    sampling: Sampling
    gate: WatermarkParams.Gate
    twins: bool
    nonce: str
    seed: int
    language: str
    draft: Operation
    adopt_release: Operation
    gate_sites: Operation
    entailment_model: ModelRef
    def __init__(self, model: _Optional[_Union[ModelRef, _Mapping]] = ..., embedder: _Optional[_Union[ModelRef, _Mapping]] = ..., keys: _Optional[_Iterable[_Union[KeyRef, _Mapping]]] = ..., instruction: _Optional[str] = ..., sampling: _Optional[_Union[Sampling, _Mapping]] = ..., gate: _Optional[_Union[WatermarkParams.Gate, _Mapping]] = ..., twins: _Optional[bool] = ..., nonce: _Optional[str] = ..., seed: _Optional[int] = ..., language: _Optional[str] = ..., draft: _Optional[_Union[Operation, _Mapping]] = ..., adopt_release: _Optional[_Union[Operation, _Mapping]] = ..., gate_sites: _Optional[_Union[Operation, _Mapping]] = ..., entailment_model: _Optional[_Union[ModelRef, _Mapping]] = ...) -> None: ...

class AttackParams(_message.Message):
    __slots__ = ("name", "params_json", "source_digest", "seed", "models")
    class ModelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: ModelRef
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[ModelRef, _Mapping]] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    PARAMS_JSON_FIELD_NUMBER: _ClassVar[int]
    SOURCE_DIGEST_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    name: str
    params_json: str
    source_digest: str
    seed: int
    models: _containers.MessageMap[str, ModelRef]
    def __init__(self, name: _Optional[str] = ..., params_json: _Optional[str] = ..., source_digest: _Optional[str] = ..., seed: _Optional[int] = ..., models: _Optional[_Mapping[str, ModelRef]] = ...) -> None: ...

class TrainParams(_message.Message):
    __slots__ = ("model", "members", "method", "epochs", "learning_rate", "batch_size", "max_tokens", "lora_rank", "seed", "precision", "processes", "unlearn")
    class Unlearn(_message.Message):
        __slots__ = ("method", "params_json", "source_digest", "forget")
        METHOD_FIELD_NUMBER: _ClassVar[int]
        PARAMS_JSON_FIELD_NUMBER: _ClassVar[int]
        SOURCE_DIGEST_FIELD_NUMBER: _ClassVar[int]
        FORGET_FIELD_NUMBER: _ClassVar[int]
        method: str
        params_json: str
        source_digest: str
        forget: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, method: _Optional[str] = ..., params_json: _Optional[str] = ..., source_digest: _Optional[str] = ..., forget: _Optional[_Iterable[str]] = ...) -> None: ...
    MODEL_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    EPOCHS_FIELD_NUMBER: _ClassVar[int]
    LEARNING_RATE_FIELD_NUMBER: _ClassVar[int]
    BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    MAX_TOKENS_FIELD_NUMBER: _ClassVar[int]
    LORA_RANK_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    PRECISION_FIELD_NUMBER: _ClassVar[int]
    PROCESSES_FIELD_NUMBER: _ClassVar[int]
    UNLEARN_FIELD_NUMBER: _ClassVar[int]
    model: ModelRef
    members: _containers.RepeatedScalarFieldContainer[str]
    method: str
    epochs: int
    learning_rate: float
    batch_size: int
    max_tokens: int
    lora_rank: int
    seed: int
    precision: str
    processes: int
    unlearn: TrainParams.Unlearn
    def __init__(self, model: _Optional[_Union[ModelRef, _Mapping]] = ..., members: _Optional[_Iterable[str]] = ..., method: _Optional[str] = ..., epochs: _Optional[int] = ..., learning_rate: _Optional[float] = ..., batch_size: _Optional[int] = ..., max_tokens: _Optional[int] = ..., lora_rank: _Optional[int] = ..., seed: _Optional[int] = ..., precision: _Optional[str] = ..., processes: _Optional[int] = ..., unlearn: _Optional[_Union[TrainParams.Unlearn, _Mapping]] = ...) -> None: ...

class GenerateParams(_message.Message):
    __slots__ = ("model", "weights_id", "sampling", "max_new_tokens", "seed", "server", "embed", "review", "likelihood", "judge", "utility", "probe", "score_pairs", "propose", "chat", "top_logprobs", "audit_id", "prompt_form")
    class Server(_message.Message):
        __slots__ = ("api", "url", "name", "wait_seconds", "foreign")
        API_FIELD_NUMBER: _ClassVar[int]
        URL_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        WAIT_SECONDS_FIELD_NUMBER: _ClassVar[int]
        FOREIGN_FIELD_NUMBER: _ClassVar[int]
        api: str
        url: str
        name: str
        wait_seconds: float
        foreign: GenerateParams.Foreign
        def __init__(self, api: _Optional[str] = ..., url: _Optional[str] = ..., name: _Optional[str] = ..., wait_seconds: _Optional[float] = ..., foreign: _Optional[_Union[GenerateParams.Foreign, _Mapping]] = ...) -> None: ...
    class Foreign(_message.Message):
        __slots__ = ("concurrency", "timeout_seconds", "key_variable", "dialect", "request_settings_json", "served", "resume_count", "failures_are_final", "extra_body_json", "headers", "requests_per_minute", "key_file")
        class HeadersEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: str
            value: str
            def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
        CONCURRENCY_FIELD_NUMBER: _ClassVar[int]
        TIMEOUT_SECONDS_FIELD_NUMBER: _ClassVar[int]
        KEY_VARIABLE_FIELD_NUMBER: _ClassVar[int]
        DIALECT_FIELD_NUMBER: _ClassVar[int]
        REQUEST_SETTINGS_JSON_FIELD_NUMBER: _ClassVar[int]
        SERVED_FIELD_NUMBER: _ClassVar[int]
        RESUME_COUNT_FIELD_NUMBER: _ClassVar[int]
        FAILURES_ARE_FINAL_FIELD_NUMBER: _ClassVar[int]
        EXTRA_BODY_JSON_FIELD_NUMBER: _ClassVar[int]
        HEADERS_FIELD_NUMBER: _ClassVar[int]
        REQUESTS_PER_MINUTE_FIELD_NUMBER: _ClassVar[int]
        KEY_FILE_FIELD_NUMBER: _ClassVar[int]
        concurrency: int
        timeout_seconds: float
        key_variable: str
        dialect: int
        request_settings_json: str
        served: str
        resume_count: int
        failures_are_final: bool
        extra_body_json: str
        headers: _containers.ScalarMap[str, str]
        requests_per_minute: float
        key_file: str
        def __init__(self, concurrency: _Optional[int] = ..., timeout_seconds: _Optional[float] = ..., key_variable: _Optional[str] = ..., dialect: _Optional[int] = ..., request_settings_json: _Optional[str] = ..., served: _Optional[str] = ..., resume_count: _Optional[int] = ..., failures_are_final: _Optional[bool] = ..., extra_body_json: _Optional[str] = ..., headers: _Optional[_Mapping[str, str]] = ..., requests_per_minute: _Optional[float] = ..., key_file: _Optional[str] = ...) -> None: ...
    class Probe(_message.Message):
        __slots__ = ("allow_failed_control",)
        ALLOW_FAILED_CONTROL_FIELD_NUMBER: _ClassVar[int]
        allow_failed_control: bool
        def __init__(self, allow_failed_control: _Optional[bool] = ...) -> None: ...
    class Embed(_message.Message):
        __slots__ = ()
        def __init__(self) -> None: ...
    class Review(_message.Message):
        __slots__ = ("min_similarity",)
        MIN_SIMILARITY_FIELD_NUMBER: _ClassVar[int]
        min_similarity: float
        def __init__(self, min_similarity: _Optional[float] = ...) -> None: ...
    class Likelihood(_message.Message):
        __slots__ = ("k", "share")
        K_FIELD_NUMBER: _ClassVar[int]
        SHARE_FIELD_NUMBER: _ClassVar[int]
        k: float
        share: float
        def __init__(self, k: _Optional[float] = ..., share: _Optional[float] = ...) -> None: ...
    class Judge(_message.Message):
        __slots__ = ("share", "url", "name")
        SHARE_FIELD_NUMBER: _ClassVar[int]
        URL_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        share: float
        url: str
        name: str
        def __init__(self, share: _Optional[float] = ..., url: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...
    class Propose(_message.Message):
        __slots__ = ("url", "name")
        URL_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        url: str
        name: str
        def __init__(self, url: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...
    class Utility(_message.Message):
        __slots__ = ("tasks", "limit")
        TASKS_FIELD_NUMBER: _ClassVar[int]
        LIMIT_FIELD_NUMBER: _ClassVar[int]
        tasks: _containers.RepeatedScalarFieldContainer[str]
        limit: int
        def __init__(self, tasks: _Optional[_Iterable[str]] = ..., limit: _Optional[int] = ...) -> None: ...
    MODEL_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_ID_FIELD_NUMBER: _ClassVar[int]
    SAMPLING_FIELD_NUMBER: _ClassVar[int]
    MAX_NEW_TOKENS_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    SERVER_FIELD_NUMBER: _ClassVar[int]
    EMBED_FIELD_NUMBER: _ClassVar[int]
    REVIEW_FIELD_NUMBER: _ClassVar[int]
    LIKELIHOOD_FIELD_NUMBER: _ClassVar[int]
    JUDGE_FIELD_NUMBER: _ClassVar[int]
    UTILITY_FIELD_NUMBER: _ClassVar[int]
    PROBE_FIELD_NUMBER: _ClassVar[int]
    SCORE_PAIRS_FIELD_NUMBER: _ClassVar[int]
    PROPOSE_FIELD_NUMBER: _ClassVar[int]
    CHAT_FIELD_NUMBER: _ClassVar[int]
    TOP_LOGPROBS_FIELD_NUMBER: _ClassVar[int]
    AUDIT_ID_FIELD_NUMBER: _ClassVar[int]
    PROMPT_FORM_FIELD_NUMBER: _ClassVar[int]
    model: ModelRef
    weights_id: str
    sampling: Sampling
    max_new_tokens: int
    seed: int
    server: GenerateParams.Server
    embed: GenerateParams.Embed
    review: GenerateParams.Review
    likelihood: GenerateParams.Likelihood
    judge: GenerateParams.Judge
    utility: GenerateParams.Utility
    probe: GenerateParams.Probe
    score_pairs: Operation
    propose: GenerateParams.Propose
    chat: bool
    top_logprobs: bool
    audit_id: str
    prompt_form: str
    def __init__(self, model: _Optional[_Union[ModelRef, _Mapping]] = ..., weights_id: _Optional[str] = ..., sampling: _Optional[_Union[Sampling, _Mapping]] = ..., max_new_tokens: _Optional[int] = ..., seed: _Optional[int] = ..., server: _Optional[_Union[GenerateParams.Server, _Mapping]] = ..., embed: _Optional[_Union[GenerateParams.Embed, _Mapping]] = ..., review: _Optional[_Union[GenerateParams.Review, _Mapping]] = ..., likelihood: _Optional[_Union[GenerateParams.Likelihood, _Mapping]] = ..., judge: _Optional[_Union[GenerateParams.Judge, _Mapping]] = ..., utility: _Optional[_Union[GenerateParams.Utility, _Mapping]] = ..., probe: _Optional[_Union[GenerateParams.Probe, _Mapping]] = ..., score_pairs: _Optional[_Union[Operation, _Mapping]] = ..., propose: _Optional[_Union[GenerateParams.Propose, _Mapping]] = ..., chat: _Optional[bool] = ..., top_logprobs: _Optional[bool] = ..., audit_id: _Optional[str] = ..., prompt_form: _Optional[str] = ...) -> None: ...

class ScoreParams(_message.Message):
    __slots__ = ("keys", "tests", "bundle_version", "penalize_missing")
    KEYS_FIELD_NUMBER: _ClassVar[int]
    TESTS_FIELD_NUMBER: _ClassVar[int]
    BUNDLE_VERSION_FIELD_NUMBER: _ClassVar[int]
    PENALIZE_MISSING_FIELD_NUMBER: _ClassVar[int]
    keys: _containers.RepeatedCompositeFieldContainer[KeyRef]
    tests: _containers.RepeatedScalarFieldContainer[str]
    bundle_version: int
    penalize_missing: bool
    def __init__(self, keys: _Optional[_Iterable[_Union[KeyRef, _Mapping]]] = ..., tests: _Optional[_Iterable[str]] = ..., bundle_version: _Optional[int] = ..., penalize_missing: _Optional[bool] = ...) -> None: ...

class EvaluateParams(_message.Message):
    __slots__ = ("spec_json", "partition_json", "owners", "models", "attacks", "alpha", "seed", "forget", "unlearners", "axes", "cells", "reference_json", "protocol_json", "gather_grid", "judge_audit", "render_audit")
    class Audited(_message.Message):
        __slots__ = ("name", "trained_on")
        NAME_FIELD_NUMBER: _ClassVar[int]
        TRAINED_ON_FIELD_NUMBER: _ClassVar[int]
        name: str
        trained_on: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, name: _Optional[str] = ..., trained_on: _Optional[_Iterable[str]] = ...) -> None: ...
    class Cell(_message.Message):
        __slots__ = ("name", "labels")
        NAME_FIELD_NUMBER: _ClassVar[int]
        LABELS_FIELD_NUMBER: _ClassVar[int]
        name: str
        labels: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, name: _Optional[str] = ..., labels: _Optional[_Iterable[str]] = ...) -> None: ...
    SPEC_JSON_FIELD_NUMBER: _ClassVar[int]
    PARTITION_JSON_FIELD_NUMBER: _ClassVar[int]
    OWNERS_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    ATTACKS_FIELD_NUMBER: _ClassVar[int]
    ALPHA_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    FORGET_FIELD_NUMBER: _ClassVar[int]
    UNLEARNERS_FIELD_NUMBER: _ClassVar[int]
    AXES_FIELD_NUMBER: _ClassVar[int]
    CELLS_FIELD_NUMBER: _ClassVar[int]
    REFERENCE_JSON_FIELD_NUMBER: _ClassVar[int]
    PROTOCOL_JSON_FIELD_NUMBER: _ClassVar[int]
    GATHER_GRID_FIELD_NUMBER: _ClassVar[int]
    JUDGE_AUDIT_FIELD_NUMBER: _ClassVar[int]
    RENDER_AUDIT_FIELD_NUMBER: _ClassVar[int]
    spec_json: str
    partition_json: str
    owners: _containers.RepeatedScalarFieldContainer[str]
    models: _containers.RepeatedCompositeFieldContainer[EvaluateParams.Audited]
    attacks: _containers.RepeatedScalarFieldContainer[str]
    alpha: float
    seed: int
    forget: _containers.RepeatedScalarFieldContainer[str]
    unlearners: _containers.RepeatedScalarFieldContainer[str]
    axes: _containers.RepeatedScalarFieldContainer[str]
    cells: _containers.RepeatedCompositeFieldContainer[EvaluateParams.Cell]
    reference_json: str
    protocol_json: str
    gather_grid: Operation
    judge_audit: Operation
    render_audit: Operation
    def __init__(self, spec_json: _Optional[str] = ..., partition_json: _Optional[str] = ..., owners: _Optional[_Iterable[str]] = ..., models: _Optional[_Iterable[_Union[EvaluateParams.Audited, _Mapping]]] = ..., attacks: _Optional[_Iterable[str]] = ..., alpha: _Optional[float] = ..., seed: _Optional[int] = ..., forget: _Optional[_Iterable[str]] = ..., unlearners: _Optional[_Iterable[str]] = ..., axes: _Optional[_Iterable[str]] = ..., cells: _Optional[_Iterable[_Union[EvaluateParams.Cell, _Mapping]]] = ..., reference_json: _Optional[str] = ..., protocol_json: _Optional[str] = ..., gather_grid: _Optional[_Union[Operation, _Mapping]] = ..., judge_audit: _Optional[_Union[Operation, _Mapping]] = ..., render_audit: _Optional[_Union[Operation, _Mapping]] = ...) -> None: ...
