"""Validates every parameter and artifact reference of a submitted workload, and creates its run."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, get_args

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from pydantic import Field, Json, JsonValue

from watershed import plugins
from watershed.auditing.planner import CanaryWorkload, ProbeWorkload, QueryWorkload
from watershed.auditing.request_fields import ExtraBody, HeaderName, Headers
from watershed.auditing.suspect import EnvironmentVariableName
from watershed.cluster.endpoints import authorize_endpoint
from watershed.cluster.s3_store import S3Store
from watershed.cluster.settings import Settings
from watershed.cluster.workloads import (
    UPLOADED_MODEL_NAME,
    WorkloadWithSources,
    check_shard_count,
    decode_workload,
    get_workload_body,
    iter_submessages,
)
from watershed.common import hub
from watershed.common.config import Config
from watershed.common.digests import digest_json
from watershed.common.fields import API_KEY_PLACEHOLDER, Precision, Sampling
from watershed.common.validation import validate_options
from watershed.contracts.v1 import workloads_pb2 as pb
from watershed.contracts.v1.coordinator_pb2 import SubmitWorkloadRequest
from watershed.contracts.v1.run_pb2 import Sources, StoredRun
from watershed.contracts.v1.stages_pb2 import GenerateParams, KeyRef, ModelRef, WatermarkParams
from watershed.contracts.v1.task_pb2 import Artifact
from watershed.errors import WatershedError
from watershed.marking.planner import DraftWorkload
from watershed.watching.fingerprint import FingerprintWorkload
from watershed_services.coordinator.admission import (
    MAX_FILES,
    check_allowlist,
    check_model_files,
    check_uploaded,
    create_run_status,
    make_unsafe_feature_error,
)

_CLASS_BY_KIND: dict[str, type[Any]] = {
    "draft": DraftWorkload,
    "probe": ProbeWorkload,
    "query": QueryWorkload,
    "canary": CanaryWorkload,
    "fingerprint": FingerprintWorkload,
}
# Each task of the twin test has an input for each shard of the key test.
_MAX_KEY_PROMPT_SHARDS = 64
# Every task of a workload contains a copy of its parameters.
_MAX_PARAMS_BYTES = 1 << 16
_MAX_TOKEN_COUNT = 1024
_MAX_DRAFT_ATTEMPTS = 100
_PROMPT_FORMS = ("", "completion", "prefill", "instruction")
# A client may set only these fields. A field that is added to stages.proto is rejected until it is listed.
_GENERATE_FIELDS = ("model", "weights_id", "server", "chat", "audit_id", "seed", "prompt_form")
_SERVER_FIELDS = ("api", "url", "name", "foreign")
_GATE_FIELDS = ("gate_sites", "model", "keys")
_REWRITE_FIELDS = (
    *("draft", "model", "keys", "embedder", "entailment_model"),
    *("instruction", "sampling", "gate", "twins", "seed"),
)
_KEY_FIELDS = ("owner", "fingerprint", "scheme", "params_json")


class _ForeignOptions(Config):
    """The fields of `GenerateParams.Foreign` that a client may set."""

    concurrency: int = Field(ge=1, le=256)
    timeout_seconds: float = Field(gt=0, le=3600)
    requests_per_minute: float | None = Field(None, ge=0.1)
    key_variable: EnvironmentVariableName | None = None
    headers: Headers = Field(default_factory=dict)
    # The names in `Foreign.headers` whose value is `API_KEY_PLACEHOLDER`.
    key_headers: list[HeaderName] = Field(default_factory=list)
    extra_body_json: ExtraBody = Field(default_factory=dict)
    request_settings_json: Json[dict[str, JsonValue]] | None = None
    served: str = ""
    resume_count: int = 0


def admit_workload(request: SubmitWorkloadRequest, store: S3Store, settings: Settings) -> StoredRun:
    """Return a new run for `request`, or raise `WatershedError` if the operator's `settings` forbid it.

    Every artifact that `request` refers to must be in the tenant's `store`.
    """
    request.DiscardUnknownFields()
    workload = request.workload
    check_shard_count(workload)
    _WorkloadValidator(store, settings, request.uploads).check_workload(workload)
    inputs = {
        (artifact.shelf, artifact.digest, artifact.size_bytes): artifact
        for artifact in iter_submessages(workload, Artifact)
    }
    for artifact in inputs.values():
        check_uploaded(store, "An input of the workload", artifact, artifact.shelf)
    status = create_run_status(str(workload.WhichOneof("kind")))
    status.is_workload = True
    return StoredRun(
        tenant=store.tenant,
        status=status,
        workload=workload,
        sources=Sources(uploads=request.uploads, inputs=inputs.values()),
        owners=sorted({*request.owners, *(key.owner for key in workload.draft.params.keys)}),
    )


def load_workload(run: StoredRun) -> WorkloadWithSources[object]:
    """Return the workload of `run`, which `admit_workload` created."""
    workload_class = _CLASS_BY_KIND[str(run.workload.WhichOneof("kind"))]
    return WorkloadWithSources(decode_workload(run.workload, workload_class), run.sources)


@dataclass(frozen=True)
class _WorkloadValidator:
    """Checks a workload of the tenant of `store`, whose uploaded models have the files `uploads`."""

    store: S3Store
    settings: Settings
    uploads: Mapping[str, Artifact]

    def check_workload(self, workload: pb.Workload) -> None:
        """Raise `WatershedError` unless every field of `workload` is valid and allowed."""
        body = get_workload_body(workload)
        for field in body.DESCRIPTOR.fields:
            if field.has_presence and field.name != "reference":
                _check_condition(body.HasField(field.name), f"`{field.name}` must be set")
        self._check_uploads()
        if workload.HasField("draft"):
            self._check_draft(workload.draft)
        for client in iter_submessages(workload, pb.ModelClient):
            self._check_client(client)
        for config in iter_submessages(workload, pb.QueryConfig):
            _check_query_config(config)
        for model in iter_submessages(workload, ModelRef):
            self._check_model(model)
        _check_query_fields(workload.probe.audit_id, workload.probe.prompt_form)
        _check_query_shards(workload)

    def _check_uploads(self) -> None:
        """Check that each revision is the digest of its files, because workers cache models by revision."""
        _check_condition(len(self.uploads) <= MAX_FILES, f"`uploads` may have at most {MAX_FILES:,} files")
        files_by_revision: dict[str, dict[str, Artifact]] = defaultdict(dict)
        for path, artifact in self.uploads.items():
            revision, _, name = path.removeprefix("uploads/").partition("/")
            _check_condition(path.startswith("uploads/"), "each path in `uploads` must start with 'uploads/'")
            files_by_revision[revision][name] = artifact
        for revision, files in files_by_revision.items():
            check_model_files(self.store, self.settings, UPLOADED_MODEL_NAME, files, {"config.json"})
            _check_condition(
                revision == _digest_files(files), "a model's revision must be the digest of its files"
            )

    def _check_model(self, model: ModelRef) -> None:
        _check_condition(model.precision in ("", *get_args(Precision)), "a model's `precision` is unknown")
        if model.name == UPLOADED_MODEL_NAME:
            has_files = f"uploads/{model.revision}/config.json" in self.uploads
            _check_condition(
                has_files and "/" not in model.revision, "an uploaded model must be in `uploads`"
            )
            return
        check_allowlist("model", model.name, self.settings.models)
        # Anyone can add a commit to a Hub repository through a pull request, so no other commit is allowed.
        current_revision = hub.pin_hub_model(model.name).revision
        if model.revision != current_revision:
            raise WatershedError(
                f"The cluster has {model.name} at the commit {current_revision}, but the workload requires "
                "another commit. Update the older model cache, or omit --cluster."
            )

    def _check_draft(self, draft: pb.DraftWorkload) -> None:
        params = draft.params
        is_gate = params.HasField("gate_sites")
        _check_params(params, _GATE_FIELDS if is_gate else _REWRITE_FIELDS)
        _check_condition(params.HasField("model"), "`model` must be set")
        _check_condition(len(params.keys) == 1, "`keys` must have exactly one entry")
        _check_key_ref(params.keys[0])
        _check_condition(
            is_gate == (params.keys[0].scheme == "substitution"), "the operation must fit the scheme"
        )
        if not is_gate:
            _check_rewriting_params(params)
        table_name = "sites.parquet" if is_gate else "passages.parquet"
        expected_shelves = {"tokenizer.json": "public", table_name: "originals"}
        for shard in draft.shards:
            shelves = {name: artifact.shelf for name, artifact in shard.files.items()}
            _check_condition(
                shelves == expected_shelves, f"each shard must have the files {expected_shelves}"
            )

    def _check_client(self, client: pb.ModelClient) -> None:
        params = client.params
        _check_params(params, _GENERATE_FIELDS)
        _check_query_fields(params.audit_id, params.prompt_form)
        _check_condition(
            params.HasField("model") != params.HasField("server"), "set `model` or `server`, not both"
        )
        if params.HasField("server"):
            self._check_server(params.server)
        # Workers cache adapters by `weights_id`, so another tenant's id would select that tenant's adapter.
        expected_id = _digest_files(client.weights) if client.weights else ""
        _check_condition(params.weights_id == expected_id, "`weights_id` must be the digest of `weights`")
        if client.weights:
            expected_paths = {"weights/adapter_config.json", "weights/adapter_model.safetensors"}
            _check_condition(
                set(client.weights) == expected_paths, "`weights` must be the two files of an adapter"
            )
            check_model_files(self.store, self.settings, "adapter", client.weights, expected_paths)

    def _check_server(self, server: GenerateParams.Server) -> None:
        _check_params(server, _SERVER_FIELDS)
        _check_condition(
            server.api in ("tgi", "openai", "anthropic"), "`api` must be tgi, openai or anthropic"
        )
        options = {field.name: value for field, value in server.foreign.ListFields()}
        headers = dict(server.foreign.headers)
        options["headers"] = {name: value for name, value in headers.items() if value != API_KEY_PLACEHOLDER}
        options["key_headers"] = sorted(headers.keys() - options["headers"].keys())
        validate_options(_ForeignOptions, options)
        authorize_endpoint(self.settings, self.store.tenant, server)


def _check_rewriting_params(params: WatermarkParams) -> None:
    _check_condition(params.HasField("draft"), "the operation must be `draft` or `gate_sites`")
    _check_condition(params.HasField("embedder"), "`embedder` must be set")
    _check_condition(bool(params.keys[0].fingerprint), "a rewriting key must have a fingerprint")
    _check_condition(0 <= params.gate.min_similarity <= 1, "`min_similarity` must be from 0 to 1")
    _check_condition(
        params.gate.max_attempts <= _MAX_DRAFT_ATTEMPTS,
        f"`max_attempts` must be at most {_MAX_DRAFT_ATTEMPTS}",
    )
    validate_options(Sampling, MessageToDict(params.sampling, preserving_proto_field_name=True))


def _check_key_ref(key: KeyRef) -> None:
    _check_params(key, _KEY_FIELDS)
    _check_condition(
        bool(re.fullmatch("([0-9a-f]{32})?", key.fingerprint)), "a fingerprint must be 32 hex digits"
    )
    if plugins.is_bridged(key.scheme):
        raise make_unsafe_feature_error(f"The MarkLLM scheme {key.scheme!r}")
    try:
        scheme_params = json.loads(key.params_json)
    except (ValueError, RecursionError):
        scheme_params = None
    _check_condition(isinstance(scheme_params, dict), "`params_json` must be a JSON object")
    validate_options(plugins.load("schemes", key.scheme), scheme_params)


def _check_query_fields(audit_id: str, prompt_form: str) -> None:
    _check_condition(bool(re.fullmatch("[0-9a-f]{0,64}", audit_id)), "`audit_id` must be up to 64 hex digits")
    _check_condition(prompt_form in _PROMPT_FORMS, f"`prompt_form` must be one of {_PROMPT_FORMS}")


def _check_query_config(config: pb.QueryConfig) -> None:
    validate_options(Sampling, {"temperature": config.key_temperature})
    for field, value in config.ListFields():
        _check_condition(value <= _MAX_TOKEN_COUNT, f"`{field.name}` must be at most {_MAX_TOKEN_COUNT:,}")


def _check_query_shards(workload: pb.Workload) -> None:
    """Check the shelves of the queries in `workload`. The fields of its other kinds are empty."""
    query = workload.query
    _check_condition(
        len(query.key_prompts) <= _MAX_KEY_PROMPT_SHARDS,
        f"`key_prompts` may have at most {_MAX_KEY_PROMPT_SHARDS} shards",
    )
    _check_shelf([*query.key_prompts, *query.twin_prompts, *workload.canary.prompts], "prompts")
    _check_shelf(query.pairs, "pairs")
    _check_shelf(workload.fingerprint.shards, "pairs" if workload.fingerprint.uses_logprobs else "prompts")


def _check_shelf(artifacts: Iterable[Artifact], shelf: str) -> None:
    _check_condition(
        all(artifact.shelf == shelf for artifact in artifacts), f"a shard must be on the shelf {shelf!r}"
    )


def _check_params(params: Message, allowed_fields: Iterable[str]) -> None:
    _check_condition(
        params.ByteSize() <= _MAX_PARAMS_BYTES, f"parameters may have {_MAX_PARAMS_BYTES:,} bytes"
    )
    for field, _ in params.ListFields():
        _check_condition(
            field.name in allowed_fields, f"`{params.DESCRIPTOR.name}.{field.name}` must not be set"
        )


def _digest_files(files: Mapping[str, Artifact]) -> str:
    return digest_json({name: artifact.digest for name, artifact in files.items()})


def _check_condition(condition: bool, requirement: str) -> None:
    if not condition:
        raise WatershedError(f"Invalid workload: {requirement}. Use the cluster's version of Watershed.")
