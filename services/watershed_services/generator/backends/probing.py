"""Detects a server's capabilities, with queries that contain no owner's data."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from statistics import fmean

from watershed.contracts.v1.tables_pb2 import Access, PairLogprobs
from watershed.errors import WatershedError, format_suggestion
from watershed.watermark.controls import Control
from watershed_services.generator.backends.api_client import APIClient
from watershed_services.generator.backends.base import PROBE_CONTROLS, PROBE_TEXT, passes_controls
from watershed_services.generator.backends.client import ServerClient
from watershed_services.generator.backends.negotiation import Negotiator
from watershed_services.generator.backends.prompt_forms import FormTester, Trial
from watershed_services.generator.backends.server_errors import QueryError
from watershed_services.generator.backends.tgi_client import TGIClient

# This leaves 5 of the audit protocol's `MAX_PROBE_QUERIES` for checking the name of the model or adapter.
_MAX_QUERIES = 75
_MAX_QUOTED_LENGTH = 120
_INVALID_MODEL_NAME = "watershed-no-such-model"


def probe_server(client: ServerClient) -> Access:
    """Return the identity and the capabilities of the server of `client`. This modifies `client.params`.

    A server may accept a setting and ignore it, so each capability is verified with the positive controls.
    """
    if isinstance(client, TGIClient):
        info = client.endpoint.call_with_retries(client.fetch_identity)
        _check_adapter(client)
        access = _Probe(client).find_access()
        access.served = info.model_name
        access.concurrency = info.max_concurrent_requests
        return access
    return _Probe(client).find_access()


class _Probe:
    """One probe of the server of `client`."""

    def __init__(self, client: ServerClient) -> None:
        params = client.params
        self._client = client
        self._negotiator = Negotiator(client, _MAX_QUERIES)
        self._tester = FormTester(client, self._negotiator)
        self._is_chat_required = params.chat or params.prompt_form not in {"", "completion"}
        self._required_form = "" if params.chat and params.prompt_form == "completion" else params.prompt_form

    def find_access(self) -> Access:
        """Return the access in the most powerful prompt form that passes the controls."""
        client = self._client
        trials = []
        for trial in self._run_trials():
            trials.append(trial)
            if trial.is_passed:
                break
        usable_trials = [trial for trial in trials if not trial.error]
        if not usable_trials:
            listed_names = _list_other_models(client)
            hints = [_format_unlisted_model(client, listed_names)] if listed_names else []
            raise WatershedError("\n".join(dict.fromkeys(hints + [trial.error for trial in trials])))
        trial = max(usable_trials, key=lambda trial: (trial.is_passed, trial.passed_count))
        self._tester.select_form(trial.prompt_form, trial.settings)
        if not (trial.is_passed or client.params.probe.allow_failed_control):
            raise WatershedError(_format_failure(client.url, trials))
        access = self._describe_access(trial)
        if isinstance(client, APIClient):
            access.served = client.last_model_name
            access.sampled = client.is_sampled
            _check_model_name(client)
        return access

    def _run_trials(self) -> Iterator[Trial]:
        """Yield the trial of each permitted form, in order of power."""
        is_chat_allowed = isinstance(self._client, APIClient) and self._required_form != "completion"
        if self._is_chat_required and is_chat_allowed:
            yield from self._tester.test_chat_forms(self._required_form)
            return
        completion = self._tester.test_completion()
        # A chat model that is sent a control as a message may reply with the correct word, but it would not
        # continue a passage. Its reply has no leading space, although some servers also strip that space.
        may_have_template = completion.is_passed and not completion.is_raw_continuation and is_chat_allowed
        if may_have_template and self._measure_logprobs(completion) is None:
            yield from self._tester.test_chat_forms("")
            yield completion
            return
        yield completion
        if is_chat_allowed:
            yield from self._tester.test_chat_forms("")

    def _describe_access(self, trial: Trial) -> Access:
        access = Access(
            chat=trial.prompt_form != "completion",
            prompt_form=trial.prompt_form,
            passed_control=trial.is_passed,
            sample=trial.sample,
        )
        if trial.settings.reasoning_tokens:
            access.reasoning = "budget" if trial.prompt_form == "instruction" else ""
        elif trial.settings.reasoning_fields:
            access.reasoning = "off"
        if access.reasoning != "budget" and self._client.params.server.api != "anthropic":
            access.top_logprobs = self._has_top_logprobs(trial)
        sample_logprob = None if access.chat else self._measure_logprobs(trial)
        if sample_logprob is not None:
            access.logprobs = True
            access.sample_logprob = sample_logprob
        access.request_settings_json = trial.settings.model_dump_json(exclude_defaults=True)
        return access

    def _has_top_logprobs(self, trial: Trial) -> bool:
        """Return whether the top tokens in the form of `trial` are real, and pass wherever its text did."""

        def ask_control(control: Control) -> bool:
            response = self._negotiator.complete_prompt(control.prompt).response
            is_correct = control.is_passed_by(response) or not trial.is_passed
            return _has_distinct_values(response.top_logprobs) and is_correct

        self._client.params.top_logprobs = True
        try:
            return passes_controls(map(ask_control, PROBE_CONTROLS))
        except QueryError:
            return False
        finally:
            self._client.params.top_logprobs = False

    def _measure_logprobs(self, trial: Trial) -> float | None:
        """Return the mean log-probability of `PROBE_TEXT`, or None if the server's values are not usable.

        They must pass the controls if `trial` did. The settings that request them are stored in `trial`.
        """

        def ask_control(control: Control) -> bool:
            pair = control.make_pair()
            first, second = map(self._negotiator.compute_logprobs, (pair.first, pair.second))
            return control.is_passed_by(PairLogprobs(first=first, second=second))

        # SGLang rejects a request for no new token.
        for token_limit in (0, trial.settings.min_token_limit):
            self._client.settings = trial.settings.replace(scoring_token_limit=token_limit)
            with suppress(QueryError):
                logprobs = self._negotiator.compute_logprobs(PROBE_TEXT)
                if not _has_distinct_values(logprobs):
                    break
                if trial.is_passed and not passes_controls(map(ask_control, PROBE_CONTROLS)):
                    break
                trial.settings = self._client.settings
                return fmean(logprobs)
        return None


def _has_distinct_values(logprobs: Iterable[float]) -> bool:
    """Return whether `logprobs` has more than 2 distinct values. Placeholders would all be equal."""
    return len(set(logprobs)) > 2


def _check_adapter(client: TGIClient) -> None:
    adapter_id = client.model_name
    if adapter_id and client.endpoint.call_with_retries(client.ignores_adapter, adapter_id):
        raise WatershedError(
            f"{client.url} returns identical output with and without the adapter {adapter_id!r}, which "
            "indicates that TGI has not loaded it. Check the adapter name."
        )


def _list_other_models(client: ServerClient) -> list[str]:
    """Return the names that the server lists, or [] if they include the requested one or are unavailable."""
    names: list[str] = []
    if isinstance(client, APIClient):
        with suppress(QueryError):
            names = client.endpoint.call_with_retries(client.list_models, max_attempts=2)
    return [] if client.model_name in names else [client.endpoint.redact_api_key(name) for name in names]


def _format_unlisted_model(client: ServerClient, listed_names: Sequence[str]) -> str:
    hint = format_suggestion(client.model_name, listed_names)
    return f"{client.url} lists no model {client.model_name!r}. {hint}"


def _check_model_name(client: APIClient) -> None:
    """Raise `WatershedError` if the server has several models, and answers for a name that selects none.

    Aliases and Azure's deployments are not listed. They are valid if the server rejects an invalid name.
    """
    listed_names = _list_other_models(client)
    if len(listed_names) < 2:
        return
    message = _format_unlisted_model(client, listed_names)
    client.model_name = _INVALID_MODEL_NAME
    try:
        client.endpoint.call_with_retries(client.fetch_completion, PROBE_CONTROLS[0].prompt, 1)
    except WatershedError:
        return
    raise WatershedError(message)


def _format_failure(url: str, trials: Iterable[Trial]) -> str:
    """Return a message that shows the error or the first wrong answer of each of `trials`."""
    lines = [f"{url} failed the positive control: it did not continue well-known text in any prompt form."]
    for trial in trials:
        if trial.error:
            lines.append(f"  {trial.prompt_form}: {trial.error}")
            continue
        control, response = next(
            (control, completion.response)
            for control, completion in trial.answers
            if not control.is_passed_by(completion.response)
        )
        answer = f"a {response.failure}" if response.failure else repr(response.text[:_MAX_QUOTED_LENGTH])
        lines.append(
            f"  {trial.prompt_form}: after {control.prompt!r}, expected {control.word!r}, got {answer}"
        )
    lines.append(
        "An audit could not find text that this model knows, and no owner's text was sent. Check the model's "
        "name, set its options with --extra-body, or pass --skip-control to audit it anyway."
    )
    return "\n".join(dict.fromkeys(lines))
