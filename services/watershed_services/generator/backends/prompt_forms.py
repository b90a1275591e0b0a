"""Tests each form of prompt on a server with the positive controls, the most powerful form first."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from watershed.watermark.controls import Control
from watershed_services.generator.backends.api_client import APIClient
from watershed_services.generator.backends.base import PROBE_CONTROLS, PROBE_TEXT, passes_controls
from watershed_services.generator.backends.client import Completion, ServerClient
from watershed_services.generator.backends.negotiation import Negotiator
from watershed_services.generator.backends.request_settings import PrefillStyle, RequestSettings
from watershed_services.generator.backends.server_errors import QueryError, ServerUnreachableError

_SAMPLE_TOKENS = 32
# A control gets no more tokens than a twin prompt of an audit.
_COMPLETION_CONTROL_TOKENS = 1
_CHAT_CONTROL_TOKENS = 8
# `PROBE_TEXT` and each control end with a word or a comma. A new chat turn starts with none of these.
_CONTINUATION_STARTS = (" ", ",", ";", ". ")


@dataclass
class Trial:
    """The outcome of the controls in one prompt form."""

    prompt_form: str
    settings: RequestSettings = field(default_factory=RequestSettings)
    # The model's continuation of `PROBE_TEXT`.
    sample: str = ""
    is_passed: bool = False
    # The controls that were asked, in order.
    answers: list[tuple[Control, Completion]] = field(default_factory=list)
    # Why the server cannot be queried in this form, if it cannot.
    error: str = ""

    @property
    def passed_count(self) -> int:
        """The number of controls that passed."""
        return sum(control.is_passed_by(completion.response) for control, completion in self.answers)

    @property
    def is_raw_continuation(self) -> bool:
        """Whether most answers start as a continuation does, so that no chat template precedes them."""
        texts = [completion.response.text for _, completion in self.answers]
        return 2 * sum(text.startswith(_CONTINUATION_STARTS) for text in texts) > len(texts)


class FormTester:
    """Runs trials through `client`, which `negotiator` also uses. It modifies `client.params`."""

    def __init__(self, client: ServerClient, negotiator: Negotiator) -> None:
        self._client = client
        self._negotiator = negotiator

    def select_form(self, prompt_form: str, settings: RequestSettings) -> None:
        """Configure the client to ask controls in `prompt_form`, with `settings`."""
        params = self._client.params
        params.chat = prompt_form != "completion"
        params.prompt_form = prompt_form
        params.max_new_tokens = _CHAT_CONTROL_TOKENS if params.chat else _COMPLETION_CONTROL_TOKENS
        self._client.settings = settings

    def test_completion(self) -> Trial:
        """Return the trial of the route that completes raw text."""

        def fetch_sample() -> Completion:
            return self._negotiator.negotiate_fields(PROBE_TEXT)

        return self._run_trial("completion", RequestSettings(), fetch_sample)

    def test_chat_forms(self, required_form: str) -> Iterator[Trial]:
        """Yield the trials of the chat route, limited to `required_form` unless that is empty."""
        client = self._client
        assert isinstance(client, APIClient)
        fetch_sample = partial(self._negotiator.negotiate_chat, PROBE_TEXT)
        instruction = self._fetch_sample("instruction", RequestSettings(), fetch_sample)
        if instruction.error:
            yield instruction
            return
        if required_form != "instruction":
            yield self._test_prefill(instruction.settings, client.prefill_styles)
        if required_form == "prefill":
            return
        yield self._ask_controls(instruction)
        # Reasoning whose opening tag is in the chat template cannot be recognised until it ends.
        is_truncated = any(completion.is_truncated for _, completion in instruction.answers)
        if is_truncated and not instruction.settings.reasoning_tokens:
            fetch_sample = partial(self._negotiator.add_reasoning_budget, PROBE_TEXT)
            yield self._run_trial("instruction", instruction.settings, fetch_sample)

    def _test_prefill(self, settings: RequestSettings, styles: tuple[PrefillStyle, ...]) -> Trial:
        """Return the trial of the first of `styles` in which the server continues an assistant's message."""
        fetch_sample = partial(self._negotiator.complete_prompt, PROBE_TEXT)
        for style in styles:
            trial = self._fetch_sample("prefill", settings.replace(prefill_style=style), fetch_sample)
            if trial.error:
                continue
            if trial.sample.startswith(_CONTINUATION_STARTS):
                self._ask_controls(trial)
            if trial.is_raw_continuation:
                break
            trial.is_passed = False
            trial.error = trial.error or (
                f"{self._client.url} does not continue the assistant's message, so it cannot be queried by "
                "prefill, or compared with an audit in --before that used prefill."
            )
        return trial

    def _run_trial(
        self, prompt_form: str, settings: RequestSettings, fetch_sample: Callable[[], Completion]
    ) -> Trial:
        trial = self._fetch_sample(prompt_form, settings, fetch_sample)
        return trial if trial.error else self._ask_controls(trial)

    def _fetch_sample(
        self, prompt_form: str, settings: RequestSettings, fetch_sample: Callable[[], Completion]
    ) -> Trial:
        """Return a trial with the result of `fetch_sample`, which may change `settings`, and no controls."""
        trial = Trial(prompt_form)
        self.select_form(prompt_form, settings)
        self._client.params.max_new_tokens = _SAMPLE_TOKENS
        with self._record_outcome(trial):
            trial.sample = fetch_sample().response.text
        return trial

    def _ask_controls(self, trial: Trial) -> Trial:
        """Ask the controls in the form of `trial`, and return it with their outcome."""

        def ask_control(control: Control) -> bool:
            # Only a completion has a token limit that is low enough to be rejected after the sample.
            is_negotiable = trial.prompt_form == "completion" and not trial.answers
            fetch = self._negotiator.negotiate_fields if is_negotiable else self._negotiator.complete_prompt
            completion = fetch(control.prompt)
            trial.answers.append((control, completion))
            return control.is_passed_by(completion.response)

        self.select_form(trial.prompt_form, trial.settings)
        with self._record_outcome(trial):
            trial.is_passed = passes_controls(map(ask_control, PROBE_CONTROLS))
        return trial

    @contextmanager
    def _record_outcome(self, trial: Trial) -> Iterator[None]:
        """Store the client's settings in `trial` on exit, or else the error of a failed query."""
        try:
            yield
        except ServerUnreachableError:
            raise
        except QueryError as error:
            trial.error = str(error)
        else:
            trial.settings = self._client.settings
