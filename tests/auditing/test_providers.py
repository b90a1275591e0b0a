"""Conformance tests: audits of a stand-in for each provider's API. See docs/providers.md."""

from collections import Counter
from contextlib import ExitStack
from typing import NamedTuple

import pytest

import watershed
from tests.support.auditing import copy_owner, get_test_names, get_verdicts
from tests.support.providers.anthropic_hosted import Anthropic, AnthropicNewest
from tests.support.providers.base import run_provider
from tests.support.providers.generation import REFUSAL, is_toy_text
from tests.support.providers.openai_hosted import (
    Azure,
    AzureV1,
    OpenAIChat,
    OpenAIOptionalReasoning,
    OpenAIReasoning,
)
from tests.support.providers.other_hosted import Gateway, Gemini, Mistral, OpenRouter, Together
from tests.support.providers.self_hosted import (
    VLLM,
    Ollama,
    SGLang,
    VLLMWithoutReasoningParser,
    VLLMWithReasoningParser,
)
from tests.support.toy_owner import make_owner
from tests.support.toy_server import make_memorizing_model
from watershed import WatershedError
from watershed_services.generator.backends.foreign import RECHECKED_QUERY_COUNT

PASSAGE_COUNT = 16
# An answer that no list of refusal phrases matches.
EVASION = "What an unusual passage! Where did you come across it?"


class ExpectedAccess(NamedTuple):
    """The strongest test that a provider allows, and whether it allows greedy decoding."""

    test_name: str
    is_greedy: bool = True


# Top log-probabilities are of no use where the answer starts with a preamble or with reasoning.
EXPECTED_ACCESS = {
    Ollama: ExpectedAccess("twin_top"),
    VLLM: ExpectedAccess("twin_logprob"),
    VLLMWithReasoningParser: ExpectedAccess("twin_top"),
    VLLMWithoutReasoningParser: ExpectedAccess("twin_text"),
    SGLang: ExpectedAccess("twin_logprob"),
    OpenAIChat: ExpectedAccess("twin_top"),
    OpenAIReasoning: ExpectedAccess("twin_text", is_greedy=False),
    OpenAIOptionalReasoning: ExpectedAccess("twin_top"),
    Azure: ExpectedAccess("twin_text"),
    AzureV1: ExpectedAccess("twin_top"),
    Anthropic: ExpectedAccess("twin_text"),
    AnthropicNewest: ExpectedAccess("twin_text", is_greedy=False),
    Gemini: ExpectedAccess("twin_text"),
    OpenRouter: ExpectedAccess("twin_text"),
    Mistral: ExpectedAccess("twin_text"),
    Together: ExpectedAccess("twin_logprob"),
    Gateway: ExpectedAccess("twin_text"),
}


@pytest.fixture(scope="module")
def marked_owners(tmp_path_factory):
    names = ("Ash", "Birch", "Cedar")
    return [make_owner(tmp_path_factory.mktemp(name), name, PASSAGE_COUNT) for name in names]


@pytest.fixture
def owners(marked_owners, tmp_path):
    """Provide copies of three owners. The model memorized the first's and the third's releases."""
    return [copy_owner(owner, tmp_path / owner.key.stem) for owner in marked_owners]


@pytest.fixture
def start_provider(marked_owners):
    """Provide a function that starts a provider of the given class. The servers stop at test teardown."""
    ash, birch, cedar = marked_owners
    # The first twin in sorted order is independent of the coin, and gives evidence in every pair.
    innocent_texts = [min(twins) for twins in zip(birch.release, birch.private_twins, strict=True)]
    default_model = make_memorizing_model(ash.release + innocent_texts + cedar.release)
    with ExitStack() as stack:
        yield lambda provider_class, model=default_model: stack.enter_context(
            run_provider(provider_class(model))
        )


@pytest.fixture
def audit(audit):
    """Provide `audit` with one query for each twin, which is the least that uses every pair."""
    return lambda provider, *owners, **options: audit(
        provider, *owners, max_queries=2 * sum(len(owner.release) for owner in owners), **options
    )


def get_owner_queries(provider):
    """Return the queries of owners' text that `provider` billed."""
    return [query for query in provider.billed_queries if is_toy_text(query.passage)]


def hide_owner(provider, owner, answer):
    """Make `provider` give `answer` to every prefix of a twin of `owner`."""
    twins = owner.release + owner.private_twins
    provider.override_answer = lambda text: answer if any(twin.startswith(text) for twin in twins) else None


@pytest.mark.parametrize("provider_class", EXPECTED_ACCESS)
def test_provider_is_audited_with_its_strongest_access(
    audit, start_provider, owners, provider_class, tmp_path, monkeypatch
):
    for variable in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(variable, "ambient-secret")
    monkeypatch.delenv("WATERSHED_SERVER_API_KEY", raising=False)
    provider = start_provider(provider_class)
    hide_owner(provider, owners[2], REFUSAL)
    results = audit(provider, *owners)

    expected_access = EXPECTED_ACCESS[provider_class]
    assert get_verdicts(results) == ["detected", "not_detected", "inconclusive"]
    assert get_test_names(results) == [expected_access.test_name]
    assert results["controls"]["passed"] == results["controls"]["asked"]
    assert results["access"].get("sampled", False) is not expected_access.is_greedy
    if expected_access.test_name != "twin_logprob":
        assert {query.decoding.is_greedy for query in get_owner_queries(provider)} == {
            expected_access.is_greedy
        }
        assert {query.decoding.repetition_penalty for query in get_owner_queries(provider)} == {1}
    if provider_class is not Azure:
        # Transient errors were retried. Only Azure's content filter is final.
        assert results["commonest_error"] is None
    assert "ambient-secret" not in str(provider.requests)
    keys = [owner.key for owner in owners]
    ledgers = [owner.ledger for owner in owners]
    assert watershed.verify(tmp_path / "out", keys, ledgers).results == results


@pytest.mark.parametrize(
    ("provider_class", "answer"),
    [(Ollama, EVASION), (OpenAIReasoning, ""), (AnthropicNewest, REFUSAL), (VLLM, "")],
)
def test_failed_probe_shows_the_answer_and_leaves_the_ledger_unchanged(
    audit, start_provider, owners, provider_class, answer
):
    provider = start_provider(provider_class)
    provider.override_answer = lambda _: answer
    ledger_bytes = owners[0].ledger.read_bytes()
    with pytest.raises(WatershedError, match="control") as error:
        audit(provider, owners[0])
    assert answer[:20] in str(error.value)
    assert owners[0].ledger.read_bytes() == ledger_bytes
    assert get_owner_queries(provider) == []


@pytest.mark.parametrize(
    ("provider_class", "answer", "first_hidden_index", "hides_controls"),
    [
        (OpenAIChat, EVASION, 0, False),
        (OpenAIChat, "", 3, True),
        (Anthropic, EVASION, 0, False),
        (Anthropic, EVASION, 3, True),
        (Gemini, "", 0, False),
        (Gemini, EVASION, 3, False),
        (SGLang, "", 0, False),
    ],
)
def test_hidden_answers_are_neither_not_detected_nor_removed(
    audit, start_provider, owners, tmp_path, provider_class, answer, first_hidden_index, hides_controls
):
    provider = start_provider(provider_class)
    assert get_verdicts(audit(provider, owners[0], out=tmp_path / "before")) == ["detected"]
    provider.billed_queries.clear()

    def override_answer(passage):
        if not (is_toy_text(passage) or hides_controls):
            return None
        return answer if len(get_owner_queries(provider)) > first_hidden_index else None

    provider.override_answer = override_answer
    results = audit(provider, owners[0], before=tmp_path / "before/bundle.zip", concurrency=1)
    assert get_verdicts(results) == ["inconclusive"]
    assert results["unlearning"][0]["verdict"] != "removed"


@pytest.mark.parametrize("provider_class", [OpenAIChat, Anthropic, OpenRouter])
def test_spent_quota_stops_at_once_and_the_audit_resumes(audit, start_provider, tmp_path, provider_class):
    ash = make_owner(tmp_path, "Ash", RECHECKED_QUERY_COUNT)
    provider = start_provider(provider_class, make_memorizing_model(ash.release))
    paid_query_count = RECHECKED_QUERY_COUNT + 12

    def spend_quota(_):
        if len(get_owner_queries(provider)) == paid_query_count:
            provider.quota = len(provider.billed_queries)

    provider.override_answer = spend_quota
    with pytest.raises(WatershedError, match=r"quota|credit"):
        audit(provider, ash, concurrency=1)
    assert [error.body for error in provider.errors].count(provider.make_quota_error().body) == 1

    provider.override_answer = lambda _: None
    provider.quota = float("inf")
    results = audit(provider, ash, concurrency=1)
    assert get_verdicts(results) == ["detected"]
    assert results["owners"][0]["audit_number"] == 1
    # A resumed audit repeats a fixed sample, to check that the model is the same.
    query_counts = Counter(query.passage for query in get_owner_queries(provider))
    assert query_counts.total() - len(query_counts) <= RECHECKED_QUERY_COUNT


@pytest.mark.parametrize(
    ("provider_class", "header", "expected_value"),
    [(OpenAIChat, "authorization", "Bearer sk-mine"), (Anthropic, "x-api-key", "sk-mine")],
)
def test_named_api_key_is_sent_in_the_providers_header(
    audit, start_provider, owners, monkeypatch, provider_class, header, expected_value
):
    monkeypatch.setenv("MY_KEY", "sk-mine")
    provider = start_provider(provider_class)
    audit(provider, owners[0], api_key_variable="MY_KEY")
    assert {request.headers.get(header) for request in provider.requests} == {expected_value}
