"""Generates watermarked drafts with a chat model and the decoding engine."""

from collections import deque
from collections.abc import Iterator

from watershed.common.digests import derive_seed
from watershed.contracts.v1.stages_pb2 import WatermarkParams
from watershed.engine.beam_search import BeamSearchRequest
from watershed.engine.decoder import decode
from watershed.engine.model import LanguageModel
from watershed.engine.requests import DecodeRequest, SamplingRequest, compute_rewrite_token_limit
from watershed.watermark.embedding import Draft
from watershed_services.watermarker.gates.code import extract_fenced_code
from watershed_services.watermarker.selection import DraftBatch, RewriteAttempts, Rewriter


class ChatRewriter(Rewriter):
    """Prompts the chat `model` with the instruction in `params`, and decodes with its sampling settings."""

    def __init__(self, model: LanguageModel, params: WatermarkParams) -> None:
        self._model = model
        self._params = params
        self._queue: deque[DecodeRequest] = deque()
        self._attempts_by_job: dict[DecodeRequest, RewriteAttempts] = {}

    def request_drafts(self, attempts: RewriteAttempts, count: int) -> bool:
        passage = attempts.passage
        prompt = self._model.encode_chat_prompt(self._params.instruction, passage.text)
        passage_token_count = len(self._model.encode([passage.text])[0])
        max_new_tokens = min(
            compute_rewrite_token_limit(passage_token_count), self._model.max_tokens - len(prompt)
        )
        if max_new_tokens < passage_token_count:
            return False
        is_retry = attempts.requested_count > 0
        beams = attempts.key.scheme.beams()
        job: DecodeRequest
        # A second beam search would find the same beams, so retries are sampled.
        if beams and not is_retry:
            job = BeamSearchRequest(prompt, max_new_tokens, attempts.key, beams)
        else:
            draft_indices = range(attempts.requested_count, attempts.requested_count + count)
            seeds = [derive_seed(self._params.seed, passage.id, index) for index in draft_indices]
            job = SamplingRequest(prompt, max_new_tokens, seeds, attempts.key, attempts.drafts)
        self._attempts_by_job[job] = attempts
        # Retries have priority. Otherwise the last forward passes would contain only retries.
        if is_retry:
            self._queue.appendleft(job)
        else:
            self._queue.append(job)
        return True

    def iter_finished_drafts(self) -> Iterator[DraftBatch]:
        for jobs in decode(self._model, self._queue, self._params.sampling):
            yield [(self._attempts_by_job.pop(job), job.get_finished_drafts()) for job in jobs]

    def decode_draft(self, draft: Draft) -> str:
        response = self._model.decode(draft.tokens).strip()
        return extract_fenced_code(response) if self._params.language else response
