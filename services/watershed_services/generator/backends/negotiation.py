"""Finds the request settings that a server accepts, by sending queries and reading its errors."""

from contextlib import suppress
from http import HTTPStatus
from itertools import chain

from watershed_services.generator.backends.api_client import APIClient
from watershed_services.generator.backends.client import Completion, ServerClient
from watershed_services.generator.backends.request_settings import (
    RequestSettings,
    list_fallbacks,
    list_named_fixes,
)
from watershed_services.generator.backends.server_errors import QueryRejectedError

# Alternative token budgets for reasoning. A small context window may reject the first.
_REASONING_TOKEN_BUDGETS = (4096, 1024)
_INVALID_REQUEST_STATUSES = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)
_SEED = 1


class Negotiator:
    """Sends up to `max_queries` queries in sequence through `client`, and modifies `client.settings`."""

    def __init__(self, client: ServerClient, max_queries: int) -> None:
        self._client = client
        self._remaining_queries = max_queries

    def complete_prompt(self, prompt: str) -> Completion:
        """Return the completion of `prompt` with the current settings."""
        self._count_query()
        return self._client.endpoint.call_with_retries(self._client.fetch_completion, prompt, _SEED)

    def compute_logprobs(self, text: str) -> list[float]:
        """Return the log-probabilities of `text` with the current settings."""
        self._count_query()
        return self._client.endpoint.call_with_retries(self._client.fetch_logprobs, text)

    def negotiate_fields(self, prompt: str, *, use_fallbacks: bool = True) -> Completion:
        """Return the completion of `prompt`, changing the settings until the server accepts the request.

        Without `use_fallbacks`, only a field that an error names is changed. If no change is left to try,
        this raises the last error.
        """
        while True:
            try:
                return self.complete_prompt(prompt)
            except QueryRejectedError as error:
                settings = self._find_next_settings(error, use_fallbacks)
                if settings is None:
                    raise
                self._client.settings = settings

    def negotiate_chat(self, prompt: str) -> Completion:
        """Return the completion of `prompt` in a new chat turn, with reasoning disabled or given a budget."""
        client = self._client
        assert isinstance(client, APIClient)
        completion = self.negotiate_fields(prompt)
        # A model that rejects `temperature` reasons on some prompts, and may accept it with reasoning off.
        if not completion.has_reasoning and "temperature" not in client.settings.omitted_fields:
            return completion
        accepted_settings = client.settings
        for fields in client.reasoning_off_fields:
            if not client.extra_body.keys().isdisjoint(fields):
                continue
            client.settings = accepted_settings.replace(reasoning_fields=fields).restore_temperature()
            with suppress(QueryRejectedError):
                completion = self.negotiate_fields(prompt, use_fallbacks=False)
                if not completion.has_reasoning:
                    return completion
        client.settings = accepted_settings
        return self.add_reasoning_budget(prompt)

    def add_reasoning_budget(self, prompt: str) -> Completion:
        """Return the completion of `prompt` with a token budget, and the shortest accepted reasoning."""
        client = self._client
        assert isinstance(client, APIClient)
        initial_settings = client.settings
        for token_budget in _REASONING_TOKEN_BUDGETS:
            for fields in (*client.short_reasoning_fields, {}):
                client.settings = initial_settings.replace(
                    reasoning_fields=fields, reasoning_tokens=token_budget
                )
                with suppress(QueryRejectedError):
                    return self.complete_prompt(prompt)
        client.settings = initial_settings
        return self.complete_prompt(prompt)

    def _count_query(self) -> None:
        if not self._remaining_queries:
            raise QueryRejectedError("The probe reached its limit of queries.")
        self._remaining_queries -= 1

    def _find_next_settings(self, error: QueryRejectedError, use_fallbacks: bool) -> RequestSettings | None:
        """Return the settings to try after `error`, or None if no change can help."""
        client = self._client
        response = error.response
        is_invalid_request = response is not None and response.status_code in _INVALID_REQUEST_STATUSES
        if response is None or not is_invalid_request or not isinstance(client, APIClient):
            return None
        settings = client.settings
        sent_fields = client.build_sampling_fields(_SEED).keys() - client.extra_body.keys()
        named_fixes = list_named_fixes(settings, sent_fields, response.text, client.params.chat)
        fallbacks = list_fallbacks(settings, sent_fields, client.params.chat) if use_fallbacks else ()
        return next((candidate for candidate in chain(named_fixes, fallbacks) if candidate != settings), None)
