"""Tests the probe, the user's request options and the judge's client, against local stand-ins."""

import pytest

from tests.support.providers.anthropic_hosted import Anthropic
from tests.support.providers.base import ApiError, run_provider
from tests.support.providers.openai_hosted import Azure, OpenAIChat, OpenAIReasoning
from tests.support.providers.self_hosted import VLLM, Ollama
from watershed import WatershedError
from watershed.auditing.suspect import Suspect, create_model_client
from watershed.common.validation import validate_options
from watershed.ledger.protocol import MAX_PROBE_QUERIES
from watershed_services.generator.backends.base import PROBE_CONTROLS
from watershed_services.generator.backends.chat import fetch_chat_answers
from watershed_services.generator.backends.probing import probe_server
from watershed_services.generator.backends.servers import open_client

pytestmark = pytest.mark.usefixtures("seeded_audits")


def continue_text(_):
    return " bab bed"


def run_probe(provider, prompt_form="", **options):
    params = create_model_client(None, Suspect(**provider.suspect, **options)).params
    params.sampling.top_p = 1
    params.prompt_form = prompt_form
    with open_client(params) as client:
        client.model_name = params.server.name
        return probe_server(client)


def fail_controls(provider, failure_count):
    prompts = [control.prompt for control in PROBE_CONTROLS[:failure_count]]
    provider.override_answer = lambda prompt: " banana" if prompt in prompts else None


def test_probe_tolerates_two_failed_controls():
    with run_provider(VLLM(continue_text)) as provider:
        fail_controls(provider, 2)
        assert run_probe(provider).passed_control


def test_probe_stops_after_three_failed_controls_within_its_query_limit():
    with run_provider(VLLM(continue_text)) as provider:
        fail_controls(provider, 3)
        with pytest.raises(WatershedError, match="expected 'Aires', got ' banana'"):
            run_probe(provider)
    assert len(provider.requests) <= MAX_PROBE_QUERIES


def test_templated_completion_route_is_not_used_even_if_its_replies_are_correct():
    with run_provider(Ollama(continue_text)) as provider:
        provider.is_verbose = False
        assert run_probe(provider).prompt_form == "prefill"


@pytest.mark.parametrize("prompt_form", ["completion", "prefill", "instruction"])
def test_probe_uses_a_required_form(prompt_form):
    with run_provider(VLLM(continue_text)) as provider:
        assert run_probe(provider, prompt_form).prompt_form == prompt_form


def test_prompt_logprobs_that_fail_the_controls_are_not_used():
    with run_provider(VLLM(continue_text)) as provider:
        provider.score_prompt = lambda prompt: [None, *(-index for index, _ in enumerate(prompt.split()))]
        assert not run_probe(provider).logprobs


@pytest.mark.parametrize("provider_class", [OpenAIChat, Anthropic])
def test_sdk_variables_are_never_sent(provider_class, monkeypatch):
    for prefix in ("OPENAI", "ANTHROPIC"):
        for name in ("API_KEY", "ADMIN_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID", "BASE_URL"):
            monkeypatch.setenv(f"{prefix}_{name}", "ambient")
        monkeypatch.setenv(f"{prefix}_CUSTOM_HEADERS", "X-Team: ambient\nAuthorization: ambient")
    with run_provider(provider_class(continue_text)) as provider:
        run_probe(provider)
    assert "ambient" not in str(provider.requests)


@pytest.mark.parametrize("provider_class", [OpenAIChat, Anthropic])
def test_redirect_is_not_followed(provider_class):
    def redirect_request(route, _):
        raise ApiError(307, {}, {"Location": target.url + route})

    with run_provider(VLLM(continue_text)) as target, run_provider(provider_class(continue_text)) as provider:
        provider.route_request = redirect_request
        with pytest.raises(WatershedError, match="307"):
            run_probe(provider)
    assert target.requests == []


@pytest.mark.parametrize(("api_key_header", "expected_header"), [(None, "api-key"), ("X-Gate", "x-gate")])
def test_request_has_the_users_fields_headers_and_key_header(monkeypatch, api_key_header, expected_header):
    monkeypatch.setenv("MY_KEY", "private-key")
    options = {"headers": ["X-Title: audit"], "extra_body": '{"temperature": 1, "seed": null}'}
    with run_provider(Azure(continue_text)) as provider:
        access = run_probe(provider, api_key_variable="MY_KEY", api_key_header=api_key_header, **options)
    request = next(request for request in reversed(provider.requests) if request.body)
    assert [name for name, value in request.headers.items() if "private-key" in value] == [expected_header]
    assert request.headers["x-title"] == "audit"
    assert request.body["temperature"] == 1
    assert "seed" not in request.body
    assert access.sampled


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"headers": {"Authorization": "private"}}, "api_key_variable"),
        ({"headers": {"x-goog-api-key": "private"}}, "api_key_variable"),
        ({"headers": {"X-Gate": "Bearer private"}}, "api_key_variable"),
        ({"headers": {"X-Title": "private\nHost: other"}}, "printable ASCII"),
        ({"headers": ["private"]}, "NAME: VALUE"),
        ({"extra_body": {"api_key": "private"}}, "api_key_variable"),
        ({"extra_body": {"messages": "private"}}, "set by the audit"),
        ({"extra_body": '["private"]'}, "JSON object"),
        ({"openai": "http://127.0.0.1/v1?key=private"}, "api-version"),
    ],
)
def test_invalid_request_option_is_rejected_without_its_value(options, message):
    with pytest.raises(WatershedError, match=message) as error:
        validate_options(Suspect, {"openai": "http://127.0.0.1", "name": "toy"} | options)
    assert "private" not in str(error.value)


@pytest.mark.parametrize("path", ["", "/", "/openai/deployments/toy/chat/completions"])
def test_azure_url_selects_the_deployment(path):
    suspect = Suspect(openai=f"http://127.0.0.1{path}?api-version=1", name="toy")
    assert suspect.url == "http://127.0.0.1/openai/deployments/toy?api-version=1"


def test_chat_answers_of_a_reasoning_model_are_complete():
    with run_provider(OpenAIReasoning(continue_text)) as provider:
        provider.override_answer = lambda question: f"about {question}"
        answers = fetch_chat_answers(provider.url, provider.model_name, "", "Judge.", ["bab", "bed"], 12)
        assert list(answers) == ["about bab", "about bed"]
