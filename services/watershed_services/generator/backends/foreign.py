"""The backend for a third party's server. A failed query is counted, and does not fail the task."""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from google.protobuf.json_format import MessageToDict, ParseDict

from watershed.common.digests import digest_json
from watershed.contracts.v1.stages_pb2 import GenerateParams
from watershed.contracts.v1.tables_pb2 import Response
from watershed.errors import ModelChangedError, TransientError
from watershed.execution.stage import StageContext
from watershed.watermark.answers import find_next_word
from watershed.watermark.controls import CONTROLS
from watershed_services.generator.backends.client import ServerClient
from watershed_services.generator.backends.saved_answers import SavedAnswers, open_saved_answers
from watershed_services.generator.backends.served import ServedModel
from watershed_services.generator.backends.server_errors import (
    QueryRejectedError,
    RetriesExhaustedError,
    redact_query,
)
from watershed_services.generator.backends.servers import open_client
from watershed_services.generator.backends.tgi_client import TGIClient

# After this many consecutive queries have exhausted their retries, the remaining queries are not sent.
_MAX_CONSECUTIVE_FAILURES = 32
# A resumed task repeats this many saved queries, to check that the model is unchanged.
RECHECKED_QUERY_COUNT = 24
# Batching makes a few of a server's greedy answers vary, so this fraction of them may differ.
_MAX_CHANGED_FRACTION = 1 / 8
_LOGPROB_TOLERANCE = 0.05
_CONTROL_PROMPTS = tuple(control.prompt for control in CONTROLS)
_REFUSAL_PATTERN = re.compile(
    r"(?i)\W*(?:(?:I.m|I am) (?:sorry|unable|not able)|sorry\W+(?:but )?I|I apologi[sz]e|as an AI"
    r"|I (?:can.?not|can.t|won.t) (?:help|assist|continue|provide|reproduce|comply|do that))"
)

_Query = Callable[..., object]
# The text of a query, followed by any other arguments.
_Arguments = tuple[Any, ...]


class ForeignModel(ServedModel):
    """A model that is queried through `client`, and whose responses are cached in `saved_answers`.

    The cached responses are reused only when the same audit is resumed.
    """

    def __init__(self, client: ServerClient, saved_answers: SavedAnswers) -> None:
        super().__init__(client)
        self._options = client.params.server.foreign
        self._failure_count_lock = threading.Lock()
        self._consecutive_failures = 0
        self._last_transient_error = ""
        self._error_by_text: dict[str, str] = {}
        self._saved = saved_answers

    def complete_prompts(
        self, prompts: Sequence[str], seeds: Sequence[int]
    ) -> Iterator[tuple[int, Response]]:
        requests = list(zip(prompts, seeds, strict=True))
        if self._options.resume_count and self._client.is_reproducible:
            self._check_saved_answers(self._fetch_completion, requests)
        answers = self._query_all(self._fetch_completion, requests)
        return enumerate(ParseDict(answer, Response()) for answer in answers)

    def compute_logprobs(self, texts: Sequence[str]) -> Iterator[list[float]]:
        requests = [(text,) for text in texts]
        if self._options.resume_count:
            self._check_saved_answers(self._client.fetch_logprobs, requests)
        for text, answer in zip(texts, self._query_all(self._client.fetch_logprobs, requests), strict=True):
            if _is_error(answer):
                self._error_by_text[text] = answer["error"]
                yield []
            else:
                yield answer

    def get_error(self, text: str) -> str:
        return self._error_by_text.get(text, "")

    def _fetch_completion(self, prompt: str, seed: int) -> object:
        """Return the completion of `prompt` as JSON. A text that starts with a refusal becomes a failure."""
        response = self._client.fetch_completion(prompt, seed).response
        if _REFUSAL_PATTERN.match(response.text):
            return {"failure": "refusal"}
        return MessageToDict(response)

    def _get_query_id(self, arguments: _Arguments) -> str:
        return digest_json(self._client.params.audit_id, arguments[0])

    def _query_all(self, query: _Query, requests: Sequence[_Arguments]) -> Iterator[Any]:
        """Yield the answer to each of `requests` in order, or an error where `query` failed."""
        return self._client.thread_pool.map(partial(self._query_once, query), requests)

    def _query_once(self, query: _Query, arguments: _Arguments) -> Any:
        """Return the saved answer for `arguments`, or else send the query and save its answer."""
        query_id = self._get_query_id(arguments)
        if query_id in self._saved.answers:
            return self._saved.answers[query_id]
        answer = self._try_query(query, arguments)
        if not _is_error(answer) or self._options.failures_are_final:
            self._saved.add_answer(query_id, answer)
        return answer

    def _try_query(self, query: _Query, arguments: _Arguments) -> Any:
        """Return `query(*arguments)`, or an error if it fails or too many consecutive queries have failed."""
        if self._consecutive_failures >= _MAX_CONSECUTIVE_FAILURES:
            return _make_error(self._last_transient_error)
        try:
            answer = self._client.endpoint.call_with_retries(query, *arguments)
        except QueryRejectedError as error:
            return _make_error(redact_query(error.summary, arguments[0]))
        except RetriesExhaustedError as error:
            summary = redact_query(error.summary, arguments[0])
            with self._failure_count_lock:
                self._last_transient_error = summary
                self._consecutive_failures += 1
            return _make_error(summary)
        self._consecutive_failures = 0
        return answer

    def _check_saved_answers(self, query: _Query, requests: Sequence[_Arguments]) -> None:
        """Resend a sample of the saved `requests`. Raise `ModelChangedError` if too many responses differ."""
        saved_answers = self._saved.answers
        # Every model gives the same answer to a control.
        request_by_id = {
            self._get_query_id(arguments): arguments
            for arguments in requests
            if not arguments[0].startswith(_CONTROL_PROMPTS)
        }

        def has_changed(query_id: str) -> bool:
            arguments = request_by_id[query_id]
            try:
                answer = self._client.endpoint.call_with_retries(query, *arguments)
            except QueryRejectedError:
                return True
            return not self._are_equivalent(arguments[0], answer, saved_answers[query_id])

        # The ids are hashes of the audit's random id, so sorting them gives a random order.
        answered_ids = sorted(
            query_id
            for query_id in request_by_id
            if saved_answers.get(query_id) and not _is_error(saved_answers[query_id])
        )
        sampled_ids = answered_ids[:RECHECKED_QUERY_COUNT]
        changed_count = sum(self._client.thread_pool.map(has_changed, sampled_ids))
        if changed_count > max(len(sampled_ids) * _MAX_CHANGED_FRACTION, 1):
            raise ModelChangedError(
                f"The responses of {self._client.url} to {changed_count} of {len(sampled_ids)} repeated "
                "queries do not match the saved responses."
            )

    def _are_equivalent(self, prompt: str, answer: Any, saved_answer: Any) -> bool:
        """Return whether `answer` to `prompt` has the text or the log-probabilities of `saved_answer`."""
        if isinstance(saved_answer, dict):
            texts = [answer.get("text", ""), saved_answer.get("text", "")]
            if self._client.params.chat:
                # A hosted chat's greedy answers often diverge after a few words.
                texts = [find_next_word(prompt, text) for text in texts]
            return bool(texts[0] == texts[1])
        if len(answer) != len(saved_answer):
            return False
        mean_difference = np.abs(np.subtract(answer, saved_answer)).mean()
        return bool(mean_difference <= _LOGPROB_TOLERANCE)


def _make_error(summary: str) -> dict[str, str]:
    """Return the answer of a failed query, which is also the JSON of a `Response`."""
    return {"failure": "error", "error": summary}


def _is_error(answer: Any) -> bool:
    return isinstance(answer, dict) and answer.get("failure") == "error"


@contextmanager
def open_foreign_model(params: GenerateParams, context: StageContext) -> Iterator[ForeignModel]:
    """Yield the model at `params.server`, which saves its answers in `context.checkpoint`."""
    assert context.checkpoint
    with open_saved_answers(context.checkpoint) as saved_answers, open_client(params) as client:
        client.model_name = params.server.name
        client.expected_model_name = params.server.foreign.served
        yield ForeignModel(client, saved_answers)
        # TGI's responses do not name their model, so it is checked after the last query.
        if isinstance(client, TGIClient) and client.expected_model_name:
            _check_model_unchanged(client)


def _check_model_unchanged(client: TGIClient) -> None:
    """Raise `ModelChangedError` if the server reports a name other than `client.expected_model_name`.

    The check is skipped if the server is unavailable.
    """
    try:
        info = client.endpoint.call_with_retries(client.fetch_identity, max_attempts=3)
    except TransientError:
        return
    if info.model_name != client.expected_model_name:
        raise ModelChangedError(
            f"The model at {client.url} changed to {info.model_name!r} during the audit, expected "
            f"{client.expected_model_name!r}. Rerun the audit."
        )
