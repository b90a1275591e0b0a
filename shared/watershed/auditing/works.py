"""Lists the documents that an audit tested, with their release dates."""

from collections import defaultdict

from watershed.auditing.owners import OwnerAuditData
from watershed.ledger.protocol import Work


def list_works(data: OwnerAuditData) -> list[Work]:
    """Return the documents that have queried pairs of `data`, oldest first."""
    timestamps_by_label = defaultdict(list)
    for pair in data.queried_pairs:
        label, timestamp = data.sources[pair.id]
        timestamps_by_label[label].append(timestamp or "")
    works = [
        Work(label=label, released=min(timestamps) or None, pair_count=len(timestamps))
        for label, timestamps in timestamps_by_label.items()
    ]
    return sorted(works, key=lambda work: (work.released or "", work.label))
