"""Buffers the chosen passages on disk, so that their output order can differ from their input order."""

import json
import os
from collections.abc import Iterable, Set
from typing import IO

from watershed_services.owner_partitioner.sources import SourcePassage


class PassageSpool:
    """Stores passages as JSON Lines in the seekable `file`, and looks them up by id."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._offsets_by_id: dict[str, int] = {}

    def add_passages(self, passages: Iterable[SourcePassage], selected_ids: Set[str]) -> None:
        """Store the `passages` whose id is in `selected_ids`.

        Among duplicates, the one that sorts first is stored, so the result is independent of input order.
        """
        for passage in passages:
            if passage.id not in selected_ids:
                continue
            if passage.id not in self._offsets_by_id or passage < self[passage.id]:
                self._offsets_by_id[passage.id] = self._file.seek(0, os.SEEK_END)
                self._file.write(json.dumps(passage).encode() + b"\n")

    def __getitem__(self, passage_id: str) -> SourcePassage:
        self._file.seek(self._offsets_by_id[passage_id])
        return SourcePassage(*json.loads(self._file.readline()))
