"""Group beam search: Vijayakumar et al., "Diverse Beam Search", 2016."""

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from watershed.engine.requests import DecodeRequest, Successors
from watershed.jit import Floats, Ints
from watershed.schemes.base import Beams
from watershed.watermark.embedding import Draft
from watershed.watermark.key import Key


class _Beam(NamedTuple):
    score: float
    draft: Draft


@dataclass
class _BeamGroup:
    # The score of a running beam is the sum over its tokens.
    running: list[_Beam]
    # The best finished beams, best first. The score of a finished beam is the mean over its tokens.
    finished: list[_Beam] = field(default_factory=list)


class BeamSearchRequest(DecodeRequest):
    """A request that runs the group beam search that `beams` configures.

    At each step the groups are extended in order, with a penalty on tokens that earlier groups selected.
    """

    def __init__(self, prompt: list[int], max_new_tokens: int, key: Key | None, beams: Beams) -> None:
        super().__init__(prompt, max_new_tokens, key)
        self._beams = beams
        self.reset_drafts()

    def reset_drafts(self) -> None:
        self._groups = [_BeamGroup([_Beam(0.0, Draft(self.key))]) for _ in range(self._beams.groups)]

    @property
    def max_running_drafts(self) -> int:
        return self._beams.per_group * len(self._get_running_groups())

    def get_initial_drafts(self) -> list[Draft]:
        return [beam.draft for group in self._groups for beam in group.running]

    def advance_drafts(
        self, drafts: Sequence[Draft], candidates: Ints, weights: Floats, stop_tokens: Set[int]
    ) -> Successors:
        with np.errstate(divide="ignore"):
            scores = np.log(weights)
        chosen_token_counts: Counter[int] = Counter()
        successors = []
        first_row = 0
        for group in self._get_running_groups():
            rows = slice(first_row, first_row + len(group.running))
            for token, count in chosen_token_counts.items():
                scores[rows] -= self._beams.diversity_penalty * count * (candidates[rows] == token)
            parent_rows = self._extend_group(group, candidates[rows], scores[rows], stop_tokens)
            for parent_row, beam in zip(parent_rows, group.running, strict=True):
                successors.append((drafts[first_row + parent_row], beam.draft))
                chosen_token_counts[beam.draft.tokens[-1]] += 1
            first_row = rows.stop
        return successors

    def get_finished_drafts(self) -> list[Draft]:
        return [beam.draft for group in self._groups for beam in group.finished]

    def _get_running_groups(self) -> list[_BeamGroup]:
        return [group for group in self._groups if group.running]

    def _extend_group(
        self, group: _BeamGroup, candidates: Ints, scores: Floats, stop_tokens: Set[int]
    ) -> list[int]:
        """Replace the running beams of `group` by their best extensions, and return each one's parent row."""
        beam_count = self._beams.per_group
        parents = group.running
        length = len(parents[0].draft.tokens) + 1
        total_scores = scores + np.array([beam.score for beam in parents])[:, None]
        group.running = []
        parent_rows = []
        for rank, flat_index in enumerate(np.argsort(-total_scores, axis=None, kind="stable")):
            row, column = divmod(int(flat_index), total_scores.shape[1])
            total_score = total_scores[row, column]
            if len(group.running) == beam_count or total_score == -np.inf:
                break
            token = int(candidates[row, column])
            parent = parents[row].draft
            if token not in stop_tokens:
                group.running.append(_Beam(total_score, parent.fork_with_token(token)))
                parent_rows.append(row)
            elif rank < beam_count:
                group.finished.append(_Beam(total_score / length, Draft(self.key, parent.tokens, ended=True)))
        is_last_step = length == self.max_new_tokens
        if is_last_step:
            group.finished += [_Beam(beam.score / length, beam.draft) for beam in group.running]
        group.finished = sorted(group.finished, key=lambda beam: -beam.score)[:beam_count]
        if is_last_step or self._can_stop_early(group, length):
            group.running = []
            return []
        return parent_rows

    def _can_stop_early(self, group: _BeamGroup, length: int) -> bool:
        """Return whether `group` has enough finished beams, and no running beam at `length` outscores one."""
        if len(group.finished) != self._beams.per_group:
            return False
        return all(beam.score / length <= group.finished[-1].score for beam in group.running)
