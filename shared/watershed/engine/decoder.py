"""Continuous batching: a finished draft frees its slot, and a queued request reuses it in the next pass."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from os.path import commonprefix

import torch

from watershed.contracts.v1.stages_pb2 import Sampling
from watershed.engine.attention import PackedBatch, Span
from watershed.engine.device import get_total_memory_bytes
from watershed.engine.kv_cache import KVCache
from watershed.engine.model import LanguageModel
from watershed.engine.requests import DecodeRequest
from watershed.engine.truncation import truncate_distribution
from watershed.jit import Floats, Ints
from watershed.watermark.embedding import Draft, apply_watermark

_MAX_SLOTS = {"cpu": 128, "cuda": 512}
_PREFILL_TOKENS_PER_PASS = {"cpu": 1024, "cuda": 8192}
# The KV cache's fraction of the memory that the weights leave free.
_KV_CACHE_MEMORY_FRACTION = {"cpu": 0.2, "cuda": 0.6}
# The fixed cost of a forward pass, in tokens. It determines which speculative tokens are worth computing.
_PASS_OVERHEAD_TOKENS = {"cpu": 8, "cuda": 256}


@dataclass
class _Sequence:
    """The decoding state of a running draft."""

    draft: Draft
    # The KV cache slot that holds its history.
    slot: int
    # Its next row in this pass's logits, and the speculative tokens that the following rows assume.
    logits_row: int = 0
    speculative_tokens: list[int] = field(default_factory=list)


_SequencesByRequest = dict[DecodeRequest, list[_Sequence]]


def decode(
    model: LanguageModel, queue: deque[DecodeRequest], sampling: Sampling
) -> Iterator[list[DecodeRequest]]:
    """Run the requests in `queue` on `model` under `sampling`, and yield those that finish in each pass.

    Between yields, the caller may append requests that repeat the prompt and token limit of an initial one.
    """
    scheduler: _Scheduler | None = None

    @torch.inference_mode()
    def run_step() -> list[DecodeRequest]:
        nonlocal scheduler
        if scheduler is None:
            scheduler = _Scheduler(model, queue, sampling)
        try:
            return scheduler.step()
        except torch.OutOfMemoryError:
            # Each draft has its own seed, so a restarted request generates the same tokens.
            for request in reversed(scheduler.running):
                request.reset_drafts()
                queue.appendleft(request)
            scheduler = None
            raise

    while queue or (scheduler and scheduler.running):
        finished_requests = model.retry_on_oom(run_step)
        if finished_requests:
            yield finished_requests


def _compute_slot_limit(model: LanguageModel, max_length: int) -> int:
    """Return how many KV cache slots of `max_length` tokens fit the memory budget of `model`."""
    config = model.config
    device = model.device
    kv_head_count = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    element_bytes = 4 if device.type == "cpu" else model.network.dtype.itemsize
    token_bytes = 2 * config.num_hidden_layers * kv_head_count * head_size * element_bytes
    free_bytes = get_total_memory_bytes(device) - model.size_bytes
    budget_bytes = _KV_CACHE_MEMORY_FRACTION[device.type] * free_bytes
    return (
        min(_MAX_SLOTS[device.type], int(budget_bytes / (token_bytes * max_length)))
        // model.batch_size_divisor
    )


def _create_kv_cache(model: LanguageModel, requests: deque[DecodeRequest]) -> KVCache:
    """Return a KV cache sized for `requests`, with the common prefix of their prompts in every slot."""
    max_length = max(len(request.prompt) + request.max_new_tokens for request in requests)
    draft_counts = [request.max_running_drafts for request in requests]
    slot_count = min(_compute_slot_limit(model, max_length), sum(draft_counts))
    # The prefix excludes each prompt's last token, whose logits start the decoding.
    prefix = commonprefix([request.prompt[:-1] for request in requests])  # noqa: RUF071
    kv_cache = KVCache(max(slot_count, *draft_counts), max_length, len(prefix))
    if prefix:
        batch = PackedBatch(model.device, [Span(len(prefix), slot=0)], kv_cache=kv_cache)
        model.compute_logits(prefix, batch, [0])
        kv_cache.copy_slot(0, slice(1, None), 0, len(prefix))
    return kv_cache


class _Scheduler:
    """Moves requests from `queue` into the running batch, and advances that batch one pass at a time."""

    def __init__(self, model: LanguageModel, queue: deque[DecodeRequest], sampling: Sampling) -> None:
        self.running: _SequencesByRequest = {}
        self._model = model
        self._queue = queue
        self._sampling = sampling
        self._kv_cache = _create_kv_cache(model, queue)

    def step(self) -> list[DecodeRequest]:
        """Run one forward pass, and return the requests that it finished."""
        tokens, decode_ranges = self._schedule_decodes()
        output_indices = list(range(len(tokens)))
        prefix_length = self._kv_cache.prefix_length
        spans = []
        for slot, request in enumerate(self._admit_requests(), len(decode_ranges)):
            # The prompt is prefilled into one slot, and all of the request's drafts branch from it.
            spans.append(Span(len(request.prompt) - prefix_length, prefix_length, slot))
            self.running[request] = [
                _Sequence(draft, slot, len(output_indices)) for draft in request.get_initial_drafts()
            ]
            tokens += request.prompt[prefix_length:]
            output_indices.append(len(tokens) - 1)
        batch = PackedBatch(self._model.device, spans, decode_ranges, self._kv_cache)
        logits = self._model.compute_logits(tokens, batch, output_indices)
        candidates, probs = truncate_distribution(logits, self._sampling)
        ready = dict(self.running)
        while ready:
            ready = self._advance_sequences(ready, candidates, probs)
        finished_requests = [request for request, sequences in self.running.items() if not sequences]
        self.running = {request: sequences for request, sequences in self.running.items() if sequences}
        self._compact_slots()
        return finished_requests

    def _list_sequences(self) -> list[tuple[DecodeRequest, _Sequence]]:
        return [(request, sequence) for request, sequences in self.running.items() for sequence in sequences]

    def _schedule_decodes(self) -> tuple[list[int], list[range]]:
        """Return the input tokens of the running sequences in slot order, and each sequence's positions."""
        entries = sorted(self._list_sequences(), key=lambda entry: entry[1].slot)
        min_probability = len(entries) / (len(entries) + _PASS_OVERHEAD_TOKENS[self._model.device.type])
        tokens: list[int] = []
        decode_ranges = []
        for request, sequence in entries:
            sequence.logits_row = len(tokens)
            sequence.speculative_tokens = request.propose_tokens(sequence.draft, min_probability)
            tokens += [sequence.draft.tokens[-1], *sequence.speculative_tokens]
            length = len(request.prompt) + len(sequence.draft.tokens)
            decode_ranges.append(range(length - 1, length + len(sequence.speculative_tokens)))
        return tokens, decode_ranges

    def _admit_requests(self) -> list[DecodeRequest]:
        """Dequeue and return the requests that fit the free slots and this pass's prefill budget."""
        reserved_slot_count = sum(request.max_running_drafts for request in self.running)
        free_slot_count = self._kv_cache.slot_count - reserved_slot_count
        token_budget = _PREFILL_TOKENS_PER_PASS[self._model.device.type] // self._model.batch_size_divisor
        admitted_requests = []
        while self._queue and self._queue[0].max_running_drafts <= free_slot_count and token_budget > 0:
            request = self._queue.popleft()
            admitted_requests.append(request)
            free_slot_count -= request.max_running_drafts
            token_budget -= len(request.prompt) - self._kv_cache.prefix_length
        return admitted_requests

    def _advance_sequences(
        self, ready: _SequencesByRequest, candidates: Ints, probs: Floats
    ) -> _SequencesByRequest:
        """Extend each `ready` sequence by one token, from its row of `candidates` and `probs` [rows, n].

        Return the sequences that accepted their speculative token, whose next logits are already computed.
        """
        ready_sequences = [sequence for sequences in ready.values() for sequence in sequences]
        logits_rows = [sequence.logits_row for sequence in ready_sequences]
        candidates = candidates[logits_rows]
        weights = apply_watermark(
            [sequence.draft for sequence in ready_sequences], candidates, probs[logits_rows]
        )
        accepted: _SequencesByRequest = {}
        first_row = 0
        for request, sequences in ready.items():
            rows = slice(first_row, first_row + len(sequences))
            first_row = rows.stop
            parents = {sequence.draft: sequence for sequence in sequences}
            successors = request.advance_drafts(
                list(parents), candidates[rows], weights[rows], self._model.stop_tokens
            )
            self.running[request] = [
                sequence for sequence in self.running[request] if sequence.draft not in parents
            ]
            for parent_draft, draft in successors:
                parent = parents[parent_draft]
                child = _Sequence(draft, parent.slot, parent.logits_row + 1, parent.speculative_tokens[1:])
                self.running[request].append(child)
                if parent.speculative_tokens[:1] == draft.tokens[-1:]:
                    accepted.setdefault(request, []).append(child)
        return accepted

    def _compact_slots(self) -> None:
        """Assign the slots 0 to n - 1 to the n running sequences, with as few copies as possible."""
        entries = self._list_sequences()
        free_slots = set(range(len(entries)))
        entries_to_move = []
        for request, sequence in entries:
            if sequence.slot in free_slots:
                free_slots.remove(sequence.slot)
            else:
                entries_to_move.append((request, sequence))
        # A source slot is either retained by another sequence or is at least n, so no copy overwrites one.
        for (request, sequence), slot in zip(entries_to_move, sorted(free_slots), strict=True):
            cached_length = len(request.prompt) + len(sequence.draft.tokens) - 1
            self._kv_cache.copy_slot(sequence.slot, slot, self._kv_cache.prefix_length, cached_length)
            sequence.slot = slot
