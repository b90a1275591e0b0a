"""Requests drafts of each passage until the target number of rewrites has passed the gate."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from watershed.contracts.v1.stages_pb2 import WatermarkParams
from watershed.contracts.v1.tables_pb2 import Passage
from watershed.jit import Floats
from watershed.watermark.detector import Detector
from watershed.watermark.embedding import Draft
from watershed.watermark.key import Key
from watershed_services.watermarker.gates.basic import find_similarity_fault, find_surface_fault
from watershed_services.watermarker.gates.strict import find_strict_fault

_MAX_ATTEMPTS_WITHOUT_GATE = 6

# Returns the unit-length embeddings of its texts, with shape [text_count, dimension].
Embed = Callable[[Sequence[str]], Floats]
# Returns whether a rewrite of a passage of code passes that passage's tests.
CodeTestRunner = Callable[[Passage, str], bool]
# Takes originals and their rewrites, and returns the reason to reject each rewrite, or None.
MeaningCheck = Callable[[Sequence[str], Sequence[str]], list[str | None]]
# An owner and a passage id.
PassageKey = tuple[str, str]


@dataclass(frozen=True)
class Rewrite:
    """A rewrite that passed the gate, with the cosine similarity of its embedding to the original's."""

    text: str
    similarity: float


@dataclass(eq=False)
class RewriteAttempts:
    """The state of rewriting one passage."""

    passage: Passage
    key: Key
    drafts: list[Draft] = field(default_factory=list)
    # The number of drafts requested so far. A beam search may return more than were requested.
    requested_count: int = 0
    accepted_rewrites: list[Rewrite] = field(default_factory=list)
    # The reason for each rejected draft.
    rejections: list[str] = field(default_factory=list)
    # The embedding of the original, which is computed when it is first needed.
    embedding: Floats | None = None


# The new drafts of each passage whose request has completed.
DraftBatch = list[tuple[RewriteAttempts, list[Draft]]]


class Rewriter(Protocol):
    """Generates watermarked drafts of passages."""

    def request_drafts(self, attempts: RewriteAttempts, count: int) -> bool:
        """Queue `count` drafts of `attempts.passage`. Return False if it exceeds the model's context."""

    def iter_finished_drafts(self) -> Iterator[DraftBatch]:
        """Yield batches of drafts as they complete, including drafts requested during the iteration."""

    def decode_draft(self, draft: Draft) -> str:
        """Return the rewrite that `draft` contains."""


def select_rewrites(
    passages: Sequence[Passage],
    keys: Mapping[str, Key],
    rewriter: Rewriter,
    embed: Embed,
    params: WatermarkParams,
    progress: Callable[[float], None] = lambda _: None,
    passes_tests: CodeTestRunner = lambda *_: True,
    check_meaning: MeaningCheck | None = None,
) -> dict[PassageKey, RewriteAttempts]:
    """Draft each of `passages` with `rewriter` until it has enough rewrites or reaches the attempt limit.

    `keys` maps each owner to its key. `params` configures the gate and the twins. The gate measures
    similarity with `embed`, checks code with `passes_tests`, and ends with any `check_meaning`. `progress`
    receives the fraction of passages that are complete.

    The result is keyed by owner and id, so duplicates share their rewrites.
    """
    gate = _Gate(params, embed, passes_tests, check_meaning)
    target_count = 2 if params.twins else 1
    attempts_by_passage = {
        (passage.owner, passage.id): RewriteAttempts(passage, keys[passage.owner]) for passage in passages
    }
    pending_count = 0
    # The longest passages are queued first, so that the batch stays full until the end.
    for attempts in sorted(attempts_by_passage.values(), key=lambda attempts: -len(attempts.passage.text)):
        if _request_missing_drafts(rewriter, attempts, target_count, gate.max_attempts):
            pending_count += 1
    for batch in rewriter.iter_finished_drafts():
        for attempts, drafts in batch:
            attempts.drafts += drafts
        for attempts, rewrites in gate.filter_drafts(batch, rewriter).items():
            missing_count = target_count - len(attempts.accepted_rewrites)
            attempts.accepted_rewrites += _rank_rewrites(rewrites, attempts.key)[:missing_count]
        for attempts, _ in batch:
            if not _request_missing_drafts(rewriter, attempts, target_count, gate.max_attempts):
                pending_count -= 1
        progress(1 - pending_count / len(attempts_by_passage))
    return attempts_by_passage


def adopt_rewrites(
    passages: Sequence[Passage], release: Sequence[Passage], keys: Mapping[str, Key], embed: Embed
) -> dict[PassageKey, RewriteAttempts]:
    """Treat each row of an externally marked `release` that differs from its original as one rewrite.

    `release` is in the order of `passages`. `keys`, `embed` and the result are as in `select_rewrites`.
    """
    original_embeddings = embed([passage.text for passage in passages])
    release_embeddings = embed([passage.text for passage in release])
    similarities = (original_embeddings * release_embeddings).sum(axis=1).tolist()
    attempts_by_passage = {}
    for passage, released_passage, similarity in zip(passages, release, similarities, strict=True):
        attempts = RewriteAttempts(passage, keys[passage.owner])
        if released_passage.text != passage.text:
            attempts.accepted_rewrites.append(Rewrite(released_passage.text, similarity))
        attempts_by_passage[passage.owner, passage.id] = attempts
    return attempts_by_passage


def _request_missing_drafts(
    rewriter: Rewriter, attempts: RewriteAttempts, target_count: int, max_attempts: int
) -> bool:
    """Request drafts for `attempts` up to `target_count` rewrites, and return whether any was queued."""
    count = min(target_count - len(attempts.accepted_rewrites), max_attempts - attempts.requested_count)
    if count <= 0:
        return False
    if not rewriter.request_drafts(attempts, count):
        attempts.rejections.append("too long for the model")
        return False
    attempts.requested_count += count
    return True


class _Gate:
    """Applies the checks that `params` configures, and records each rejection in the passage's
    `RewriteAttempts`.
    """

    def __init__(
        self,
        params: WatermarkParams,
        embed: Embed,
        passes_tests: CodeTestRunner,
        check_meaning: MeaningCheck | None,
    ) -> None:
        self._config = params.gate if params.HasField("gate") else None
        self._language = params.language
        self._embed = embed
        self._passes_tests = passes_tests
        self._check_meaning = check_meaning
        self.max_attempts = self._config.max_attempts if self._config else _MAX_ATTEMPTS_WITHOUT_GATE

    def filter_drafts(self, batch: DraftBatch, rewriter: Rewriter) -> dict[RewriteAttempts, list[Rewrite]]:
        """Return the drafts in `batch` that pass every check, as decoded by `rewriter`."""
        candidates = []
        for attempts, drafts in batch:
            seen_texts = {rewrite.text for rewrite in attempts.accepted_rewrites}
            for draft in drafts:
                text = rewriter.decode_draft(draft)
                fault = self._find_text_fault(attempts, text, draft.ended)
                if fault:
                    attempts.rejections.append(fault)
                elif text in seen_texts:
                    attempts.rejections.append("same as its twin")
                else:
                    seen_texts.add(text)
                    candidates.append((attempts, text))
        similar_rewrites = self._filter_by_similarity(candidates) if candidates else {}
        return {
            attempts: self._filter_by_meaning(attempts, rewrites)
            for attempts, rewrites in similar_rewrites.items()
        }

    def _filter_by_meaning(self, attempts: RewriteAttempts, rewrites: list[Rewrite]) -> list[Rewrite]:
        if self._check_meaning is None:
            return rewrites
        faults = self._check_meaning(
            [attempts.passage.text] * len(rewrites), [rewrite.text for rewrite in rewrites]
        )
        attempts.rejections += filter(None, faults)
        return [rewrite for rewrite, fault in zip(rewrites, faults, strict=True) if not fault]

    def _find_text_fault(self, attempts: RewriteAttempts, text: str, ended: bool) -> str | None:
        """Return the rejection reason of the first failed check that needs no embedding, or None."""
        passage = attempts.passage
        fault = find_surface_fault(passage.text, text, ended, self._config, self._language)
        if fault or self._config is None:
            return fault
        if self._config.strict and not self._language:
            fault = find_strict_fault(passage.text, text, attempts.key.tokenizer)
            if fault:
                return fault
        return None if self._passes_tests(passage, text) else "fails its tests"

    def _filter_by_similarity(
        self, candidates: Sequence[tuple[RewriteAttempts, str]]
    ) -> dict[RewriteAttempts, list[Rewrite]]:
        # Originals that have no embedding yet are embedded in the same batch as the candidates.
        unembedded = list(dict.fromkeys(attempts for attempts, _ in candidates if attempts.embedding is None))
        candidate_texts = [text for _, text in candidates]
        embeddings = self._embed(candidate_texts + [attempts.passage.text for attempts in unembedded])
        for attempts, embedding in zip(unembedded, embeddings[len(candidates) :], strict=True):
            attempts.embedding = embedding
        passing_rewrites: dict[RewriteAttempts, list[Rewrite]] = {}
        for (attempts, text), embedding in zip(candidates, embeddings[: len(candidates)], strict=True):
            similarity = float(embedding @ attempts.embedding)
            fault = find_similarity_fault(similarity, self._config)
            if fault:
                attempts.rejections.append(fault)
            else:
                passing_rewrites.setdefault(attempts, []).append(Rewrite(text, similarity))
        return passing_rewrites


def _rank_rewrites(rewrites: list[Rewrite], key: Key) -> list[Rewrite]:
    """Sort `rewrites` by descending mean watermark score plus weighted similarity.

    Their order is unchanged if the scheme of `key` does not use beam search.
    """
    beams = key.scheme.beams()
    if not beams or not rewrites:
        return rewrites
    scores = Detector([key]).score_texts([rewrite.text for rewrite in rewrites])
    mean_scores = scores.totals[:, 0] / scores.counts.clip(1)
    ranking_scores = mean_scores + [beams.similarity_weight * rewrite.similarity for rewrite in rewrites]
    return [rewrites[index] for index in (-ranking_scores).argsort(kind="stable")]
