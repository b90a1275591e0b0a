"""Flips the coins that select the published rewrites. Later steps must not add or remove pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from watershed.contracts.v1.tables_pb2 import Drafts, LedgerEntry, Marking, Pair, Passage
from watershed_services.watermarker.selection import PassageKey, Rewrite, RewriteAttempts


@dataclass(frozen=True)
class Publication:
    """The watermarker's output tables."""

    # One row for each input passage, with its published text.
    release: list[Passage]
    # One row for each distinct passage or site that has twins. Only `ledger` reveals the published twin.
    pairs: list[Pair]
    ledger: list[LedgerEntry]
    # One row for each input passage, with the gate's results.
    markings: list[Marking]


def make_drafts_row(attempts: RewriteAttempts) -> Drafts:
    """Return the `Drafts` row with the accepted rewrites and the rejection reasons in `attempts`."""
    rewrites = _sort_rewrites(attempts)
    return Drafts(
        id=attempts.passage.id,
        rewrites=[rewrite.text for rewrite in rewrites],
        similarities=[rewrite.similarity for rewrite in rewrites],
        rejections=attempts.rejections,
    )


def publish_rewrites(
    passages: Sequence[Passage], attempts_by_passage: Mapping[PassageKey, RewriteAttempts], nonce: str
) -> Publication:
    """Choose the published text of each of `passages` from its rewrites in `attempts_by_passage`.

    Each coin is derived from the owner's key, `nonce` and the passage id. A passage with no accepted rewrite
    is published unchanged.
    """
    publication = Publication(release=[], pairs=[], ledger=[], markings=[])
    published_rewrites: dict[PassageKey, Rewrite] = {}
    for (owner, passage_id), attempts in attempts_by_passage.items():
        rewrites = _sort_rewrites(attempts)
        published_index = attempts.key.choose_rewrite(nonce, passage_id, len(rewrites))
        if published_index is not None:
            published_rewrites[owner, passage_id] = rewrites[published_index]
        if len(rewrites) == 2:
            first, second = rewrites
            publication.pairs.append(Pair(id=passage_id, owner=owner, first=first.text, second=second.text))
            publication.ledger.append(
                LedgerEntry(
                    id=passage_id,
                    owner=owner,
                    first=first.text,
                    second=second.text,
                    first_published=published_index == 0,
                    nonce=nonce,
                    key_fingerprint=attempts.key.fingerprint,
                )
            )
    for passage in passages:
        passage_key = (passage.owner, passage.id)
        attempts = attempts_by_passage[passage_key]
        published = published_rewrites.get(passage_key, Rewrite(passage.text, similarity=1.0))
        publication.release.append(Passage(id=passage.id, owner=passage.owner, text=published.text))
        publication.markings.append(
            Marking(
                id=passage.id,
                owner=passage.owner,
                rewrites_kept=len(attempts.accepted_rewrites),
                similarity=published.similarity,
                rejections=attempts.rejections,
            )
        )
    return publication


def _sort_rewrites(attempts: RewriteAttempts) -> list[Rewrite]:
    """Sort the accepted rewrites by text, so that their order is independent of how they were generated."""
    return sorted(attempts.accepted_rewrites, key=lambda rewrite: rewrite.text)
