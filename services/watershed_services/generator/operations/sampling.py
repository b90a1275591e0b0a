"""Deterministic sampling of the passages on which an expensive metric is computed."""

import math
from collections.abc import Sequence

from watershed.common.digests import digest_json
from watershed.contracts.v1.tables_pb2 import Passage


def sample_passages(passages: Sequence[Passage], fraction: float) -> list[Passage]:
    """Return `fraction` of `passages`, rounded up, in their original order.

    The sample depends only on the ids, so the same passages are selected from every version of a corpus.
    """
    sample_size = math.ceil(fraction * len(passages))
    shuffled_ids = sorted((passage.id for passage in passages), key=digest_json)
    sampled_ids = set(shuffled_ids[:sample_size])
    return [passage for passage in passages if passage.id in sampled_ids]
