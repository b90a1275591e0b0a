"""Pinning a spec's sources, from local files and from a submission to the coordinator."""

import json

import pytest

from watershed import WatershedError
from watershed.benchmark.sources import LocalResolver, pin_sources
from watershed.benchmark.spec import Spec
from watershed.cluster.settings import Settings
from watershed.contracts.v1.coordinator_pb2 import SubmitRequest
from watershed.execution.store import DirectoryStore
from watershed_services.coordinator.admission import admit_submission

SPEC_FIELDS = {
    "corpus": {"path": "corpus.jsonl"},
    "watermark": {"model": "./model", "embedder": "./model"},
    "train": {"model": "./model"},
    "start": {"weights": "./adapter"},
}
MODEL_FILES = {"./model": ["config.json", "tokenizer.json"], "./adapter": ["adapter_config.json"]}


class TenantStore(DirectoryStore):
    """A local substitute for a tenant's bucket."""

    tenant = "tenant"


@pytest.fixture
def store(tmp_path):
    return TenantStore(tmp_path / "store")


@pytest.fixture
def source_directory(tmp_path):
    directory = tmp_path / "sources"
    for model_name, filenames in MODEL_FILES.items():
        (directory / model_name).mkdir(parents=True)
        for filename in filenames:
            (directory / model_name / filename).write_text(json.dumps({"name": filename}))
    (directory / "corpus.jsonl").write_text('{"owner": "Ash", "text": "A passage."}\n')
    return directory


@pytest.fixture
def submission(source_directory, store):
    request = SubmitRequest(spec_json=json.dumps(SPEC_FIELDS))
    request.corpus.append(store.put(source_directory / "corpus.jsonl", "corpus"))
    for model_name, filenames in MODEL_FILES.items():
        for filename in filenames:
            artifact = store.put(source_directory / model_name / filename, "uploads")
            request.models[model_name].files[filename].CopyFrom(artifact)
    return request


@pytest.fixture
def admit_request(store, tmp_path):
    def call_admit(request, model_uploads=True):
        return admit_submission(
            request, store, Settings.model_construct(model_uploads=model_uploads), tmp_path
        )

    return call_admit


def test_local_and_uploaded_sources_pin_same_content(source_directory, store, submission, admit_request):
    local_sources = pin_sources(Spec.parse(SPEC_FIELDS), LocalResolver(source_directory, store.put))
    uploaded_sources = admit_request(submission).sources
    assert uploaded_sources.corpus == local_sources.corpus
    assert uploaded_sources.tokenizers == local_sources.tokenizers
    assert uploaded_sources.models["weights of ./adapter"] == local_sources.models["weights of ./adapter"]
    assert uploaded_sources.models["./model"].revision == local_sources.models["./model"].revision


def test_local_resolver_raises_or_reports_each_unreadable_source_once(source_directory, store):
    (source_directory / "model/config.json").unlink()
    (source_directory / "model/tokenizer.json").unlink()
    (source_directory / "adapter/adapter_config.json").unlink()
    spec = Spec.parse(SPEC_FIELDS)
    with pytest.raises(WatershedError, match=r"config\.json"):
        pin_sources(spec, LocalResolver(source_directory, store.put))
    errors = []
    sources = pin_sources(spec, LocalResolver(source_directory, store.put, errors.append))
    assert len(errors) == 2
    assert set(sources.models) == {"./model", "weights of ./adapter"}
    assert set(sources.tokenizers) == {"./model"}


def test_admission_rejects_model_upload_unless_enabled(submission, admit_request):
    with pytest.raises(WatershedError, match="WATERSHED_MODEL_UPLOADS"):
        admit_request(submission, model_uploads=False)


@pytest.mark.parametrize(
    ("model_name", "message"),
    [("./model", "model allowlist does not contain"), ("./adapter", r"needs a config\.json")],
)
def test_admission_rejects_directory_that_was_not_uploaded(submission, admit_request, model_name, message):
    del submission.models[model_name]
    with pytest.raises(WatershedError, match=message):
        admit_request(submission)


@pytest.mark.parametrize(
    ("filename", "message"),
    [("config.json", r"needs a config\.json"), ("tokenizer.json", r"has no tokenizer\.json")],
)
def test_admission_rejects_incomplete_model(submission, admit_request, filename, message):
    del submission.models["./model"].files[filename]
    with pytest.raises(WatershedError, match=message):
        admit_request(submission)


@pytest.mark.parametrize("filename", ["modeling.py", "../config.json"])
def test_admission_rejects_invalid_model_filename(submission, admit_request, filename):
    files = submission.models["./model"].files
    files[filename].CopyFrom(files["config.json"])
    with pytest.raises(WatershedError):
        admit_request(submission)


@pytest.mark.parametrize("source", ["corpus", "model"])
@pytest.mark.parametrize(("field", "value"), [("shelf", "public"), ("digest", "short"), ("digest", "0" * 64)])
def test_admission_rejects_artifact_that_was_not_uploaded(submission, admit_request, source, field, value):
    artifact = (
        submission.corpus[0] if source == "corpus" else submission.models["./model"].files["config.json"]
    )
    setattr(artifact, field, value)
    with pytest.raises(WatershedError, match="not been uploaded with this token"):
        admit_request(submission)


def test_admission_rejects_unlisted_dataset(submission, admit_request):
    submission.spec_json = json.dumps(SPEC_FIELDS | {"corpus": {"dataset": "some/data"}})
    submission.ClearField("corpus")
    with pytest.raises(WatershedError, match="data set allowlist does not contain"):
        admit_request(submission)
