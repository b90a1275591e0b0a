"""The backend that runs a model in this process."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

from watershed.common.queries import build_chat_messages, get_max_answer_tokens, get_prompt_form
from watershed.contracts.v1.stages_pb2 import GenerateParams, Sampling
from watershed.contracts.v1.tables_pb2 import Access, Response
from watershed.engine.logprobs import compute_token_logprobs, predict_top_tokens
from watershed.engine.model import ChatTemplateError, get_shared_model
from watershed.engine.prompting import generate_continuations
from watershed.errors import WatershedError
from watershed.ledger.protocol import QueryConfig
from watershed.watermark.answers import strip_reasoning
from watershed_services.generator.backends.base import (
    PROBE_CONTROLS,
    PROBE_TEXT,
    TOP_TOKEN_COUNT,
    Model,
    passes_controls,
)

# In order of power.
_CHAT_FORMS = ("prefill", "instruction")


class LocalModel(Model):
    """Runs `params.model` in this process. If `params.weights_id` is set, it loads `weights_directory`."""

    def __init__(self, params: GenerateParams, weights_directory: Path) -> None:
        self._params = params
        trained_weights = weights_directory if params.weights_id else None
        self.model = get_shared_model(params.model, trained_weights, params.weights_id)

    def probe_access(self) -> Access:
        prompt_form, passed_control = self._select_prompt_form()
        params = self._make_form_params(prompt_form)
        [(_, completion)] = self._complete_prompts([PROBE_TEXT], [0], params)
        access = Access(
            served=params.weights_id or params.model.revision,
            chat=params.chat,
            prompt_form=prompt_form,
            passed_control=passed_control,
            sample=completion.text,
        )
        if not access.chat:
            access.logprobs = True
            access.top_logprobs = True
            access.sample_logprob = fmean(next(self.compute_logprobs([PROBE_TEXT])))
        elif passed_control:
            access.top_logprobs = _passes_probe(self._ask_controls(prompt_form, top_logprobs=True))
        return access

    def complete_prompts(
        self, prompts: Sequence[str], seeds: Sequence[int]
    ) -> Iterator[tuple[int, Response]]:
        return self._complete_prompts(prompts, seeds, self._params)

    def compute_logprobs(self, texts: Sequence[str]) -> Iterator[list[float]]:
        return compute_token_logprobs(self.model, texts)

    def _list_permitted_forms(self) -> Sequence[str]:
        """Return the prompt forms that a probe may select, in order of power."""
        params = self._params
        if params.chat and params.prompt_form in {"", "completion"}:
            return _CHAT_FORMS
        return [params.prompt_form] if params.prompt_form else ["completion", *_CHAT_FORMS]

    def _select_prompt_form(self) -> tuple[str, bool]:
        """Return the best prompt form and whether it passes the controls, which is required by default."""
        responses_by_form = {}
        template_errors = []
        for prompt_form in self._list_permitted_forms():
            try:
                responses_by_form[prompt_form] = self._ask_controls(prompt_form)
            except ChatTemplateError as error:
                template_errors.append(error)
                continue
            if _passes_probe(responses_by_form[prompt_form]):
                return prompt_form, True
        if not responses_by_form:
            raise template_errors[-1]
        if not self._params.probe.allow_failed_control:
            raise WatershedError(_format_failure(self._params.model.name, responses_by_form))
        return next(iter(responses_by_form)), False

    def _make_form_params(self, prompt_form: str) -> GenerateParams:
        params = GenerateParams()
        params.CopyFrom(self._params)
        params.chat = prompt_form != "completion"
        params.prompt_form = prompt_form
        return params

    def _ask_controls(self, prompt_form: str, top_logprobs: bool = False) -> list[Response]:
        """Return the responses to `PROBE_CONTROLS` in `prompt_form`, with the settings of a twin prompt."""
        config = QueryConfig()
        params = self._make_form_params(prompt_form)
        params.max_new_tokens = config.chat_new_tokens if params.chat else config.twin_new_tokens
        params.top_logprobs = top_logprobs
        params.sampling.CopyFrom(Sampling(top_p=1))
        prompts = [control.prompt for control in PROBE_CONTROLS]
        responses = dict(self._complete_prompts(prompts, [0] * len(prompts), params))
        return [responses[index] for index in range(len(prompts))]

    def _complete_prompts(
        self, prompts: Sequence[str], seeds: Sequence[int], params: GenerateParams
    ) -> Iterator[tuple[int, Response]]:
        prompt_form = get_prompt_form(params)
        encoded_prompts = self._encode_prompts(prompts, prompt_form)
        token_limits = [get_max_answer_tokens(text, params.max_new_tokens, prompt_form) for text in prompts]
        if set(token_limits) == {1} and not params.sampling.temperature:
            for index, response in self._predict_next_tokens(encoded_prompts):
                yield index, response if params.top_logprobs else Response(text=response.text)
            return
        top_responses = dict(self._predict_next_tokens(encoded_prompts)) if params.top_logprobs else {}
        completions = generate_continuations(
            self.model, encoded_prompts, token_limits, seeds, params.sampling
        )
        for index, completion in completions:
            response = top_responses.get(index, Response())
            text = self.model.decode(completion.tokens)
            response.text = strip_reasoning(text) if params.chat else text
            yield index, response

    def _encode_prompts(self, prompts: Sequence[str], prompt_form: str) -> list[list[int]]:
        """Return the token ids of `prompts` in `prompt_form`. An empty or too long one is an error."""
        if prompt_form == "completion":
            encoded_prompts = self.model.encode(prompts)
        else:
            encoded_prompts = [
                self.model.encode_chat_messages(build_chat_messages(text, prompt_form)) for text in prompts
            ]
        for token_ids in encoded_prompts:
            if not 0 < len(token_ids) < self.model.max_tokens:
                raise WatershedError(
                    f"The prompt length must be from 1 to {self.model.max_tokens - 1:,} tokens for this "
                    f"model, got {len(token_ids):,}. Set audit.prompt_tokens within that range."
                )
        return encoded_prompts

    def _predict_next_tokens(self, encoded_prompts: list[list[int]]) -> Iterator[tuple[int, Response]]:
        """Yield the index of each of `encoded_prompts`, and its greedy next token with the top tokens."""
        for index, token_ids, top_logprobs in predict_top_tokens(
            self.model, encoded_prompts, TOP_TOKEN_COUNT
        ):
            top_tokens = [self.model.decode([token_id]) for token_id in token_ids]
            yield index, Response(text=top_tokens[0], top_tokens=top_tokens, top_logprobs=top_logprobs)


def _passes_probe(responses: Sequence[Response]) -> bool:
    """Return whether `responses`, one for each of `PROBE_CONTROLS`, pass the probe."""
    pairs = zip(PROBE_CONTROLS, responses, strict=True)
    return passes_controls(control.is_passed_by(response) for control, response in pairs)


def _format_failure(model_name: str, responses_by_form: dict[str, list[Response]]) -> str:
    """Return a message that shows the first wrong response of `model_name` in each prompt form."""
    lines = [
        f"{model_name} failed the positive control: it did not continue well-known text in any prompt form."
    ]
    for prompt_form, responses in responses_by_form.items():
        for control, response in zip(PROBE_CONTROLS, responses, strict=True):
            if not control.is_passed_by(response):
                lines.append(
                    f"  {prompt_form}: after {control.prompt!r}, expected {control.word!r}, "
                    f"got {response.text!r}"
                )
                break
    lines.append(
        "An audit could not find text that this model knows. Pass --skip-control to audit it anyway."
    )
    return "\n".join(lines)
