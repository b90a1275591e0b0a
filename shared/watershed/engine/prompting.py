"""Generates one unmarked continuation of each prompt."""

from collections import deque
from collections.abc import Iterator, Sequence

from watershed.contracts.v1.stages_pb2 import Sampling
from watershed.engine.decoder import decode
from watershed.engine.model import LanguageModel
from watershed.engine.requests import DecodeRequest, SamplingRequest
from watershed.watermark.embedding import Draft


def generate_continuations(
    model: LanguageModel,
    prompts: Sequence[list[int]],
    token_limits: Sequence[int],
    seeds: Sequence[int],
    sampling: Sampling,
) -> Iterator[tuple[int, Draft]]:
    """Yield (prompt index, continuation) for each of `prompts`, in order of completion.

    `token_limits` and `seeds` have one entry for each prompt, and `sampling` applies to all. A prompt that
    fills the context of `model` is skipped.
    """
    index_by_request: dict[DecodeRequest, int] = {}
    for index, (prompt, token_limit, seed) in enumerate(zip(prompts, token_limits, seeds, strict=True)):
        if len(prompt) < model.max_tokens:
            max_new_tokens = min(token_limit, model.max_tokens - len(prompt))
            index_by_request[SamplingRequest(prompt, max_new_tokens, [seed])] = index
    for finished_requests in decode(model, deque(index_by_request), sampling):
        for request in finished_requests:
            yield index_by_request[request], request.get_finished_drafts()[0]
