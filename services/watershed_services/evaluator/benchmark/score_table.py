"""Loads the scorer's table of z-scores into arrays."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from watershed.common.parquet import read_table
from watershed.jit import Floats, Ints
from watershed_services.evaluator.metrics import Sample


@dataclass(frozen=True)
class ScoreTable:
    """The z-score of each text under each owner's key."""

    # Shape [texts, keys]. The other arrays have shape [texts].
    z: Floats
    # The column of `z` for the key of the text's owner.
    owner_indices: Ints
    held_out: NDArray[np.bool_]
    token_counts: Ints

    @classmethod
    def read(cls, directory: Path, owners: Sequence[str]) -> "ScoreTable":
        """Read scores.parquet in `directory`. `owners` names the columns of `z`, in order."""
        table = read_table(directory / "scores.parquet")
        index_by_owner = {owner: index for index, owner in enumerate(owners)}
        return cls(
            z=table["z"].combine_chunks().flatten().to_numpy().astype(float).reshape(-1, len(owners)),
            owner_indices=np.array([index_by_owner[owner] for owner in table["owner"].to_pylist()], np.int64),
            held_out=table["held_out"].to_numpy(),
            token_counts=table["tokens_scored"].to_numpy(),
        )

    def select_rows(self, mask: NDArray[np.bool_]) -> "ScoreTable":
        """Return the table of the texts where `mask` [texts] is true."""
        return ScoreTable(
            self.z[mask], self.owner_indices[mask], self.held_out[mask], self.token_counts[mask]
        )

    def select_held_out(self, owner_indices: Collection[int]) -> "ScoreTable":
        """Return the table of the held-out texts of the owners at `owner_indices`."""
        return self.select_rows(self.held_out & np.isin(self.owner_indices, list(owner_indices)))

    def get_owner_key_scores(self) -> Sample:
        """Return each text's score under its owner's key, with shape [texts]."""
        return Sample(self.z[np.arange(len(self.z)), self.owner_indices], self.owner_indices)

    def get_wrong_key_scores(self) -> Sample:
        """Return each text's scores under the other owners' keys, with shape [texts, keys - 1]."""
        text_count, key_count = self.z.shape
        scores: Floats = self.z[np.arange(key_count) != self.owner_indices[:, None]]
        return Sample(scores.reshape(text_count, key_count - 1), self.owner_indices)

    def average_by_owner(self) -> Floats:
        """Return the mean scores, with shape [owners, keys]. An owner with no text has a row of zeros."""
        key_count = self.z.shape[1]
        totals = np.zeros((key_count, key_count))
        np.add.at(totals, self.owner_indices, self.z)
        totals /= np.bincount(self.owner_indices, minlength=key_count).clip(1)[:, None]
        return totals
