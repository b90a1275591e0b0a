"""Sends questions under a system instruction to an OpenAI-compatible chat endpoint."""

from collections.abc import Iterator, Sequence

from watershed.contracts.v1.stages_pb2 import GenerateParams
from watershed_services.generator.backends.api_client import APIClient
from watershed_services.generator.backends.negotiation import Negotiator
from watershed_services.generator.backends.servers import open_client

_MAX_NEGOTIATION_QUERIES = 40


def fetch_chat_answers(
    url: str,
    model_name: str,
    api_key_variable: str,
    instruction: str,
    questions: Sequence[str],
    max_tokens: int,
) -> Iterator[str]:
    """Yield the answer of `model_name` at `url` to each of `questions`, under `instruction`.

    Decoding is greedy if the server accepts that. An answer has about `max_tokens` tokens at most, after any
    reasoning. A refusal is an empty answer.
    """
    if not questions:
        return
    params = GenerateParams(
        server={
            "api": "openai",
            "url": url,
            "name": model_name,
            "foreign": {"key_variable": api_key_variable},
        },
        chat=True,
        prompt_form="question",
        max_new_tokens=max_tokens,
        sampling={"top_p": 1},
    )
    with open_client(params) as client:
        assert isinstance(client, APIClient)
        client.model_name = model_name
        client.system_instruction = instruction

        def fetch_answer(question: str) -> str:
            return client.endpoint.call_with_retries(client.fetch_completion, question, 1).response.text

        yield Negotiator(client, _MAX_NEGOTIATION_QUERIES).negotiate_chat(questions[0]).response.text
        yield from client.thread_pool.map(fetch_answer, questions[1:])
