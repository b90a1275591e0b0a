"""Reads and adds the sites of a ledger whose key marks by substitution."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from watershed.contracts.v1.tables_pb2 import Pair
from watershed.ledger.database import Ledger, make_damage_error
from watershed.ledger.passages import PassageTable
from watershed.substitution.sites import Site


class SiteRecord(NamedTuple):
    """A row of the `sites` table, which describes the first occurrence of a site."""

    id: str
    first_variant: str
    second_variant: str
    # The index of the variant that the corpus had.
    original_index: int
    # The title, URL or location of the document.
    document: str
    sentence_before: str
    sentence_after: str
    context_before: str
    context_after: str

    @property
    def variants(self) -> tuple[str, str]:
        """Both variants, in the order of the twins."""
        return self.first_variant, self.second_variant

    def make_sentence(self, variant_index: int) -> str:
        """Return the site's sentence with the variant `variant_index`."""
        return self.sentence_before + self.variants[variant_index] + self.sentence_after

    def make_pair(self, owner: str) -> Pair:
        """Return the site's twins as a pair of `owner`."""
        return Pair(
            id=self.id,
            owner=owner,
            first=self.context_before + self.first_variant + self.context_after,
            second=self.context_before + self.second_variant + self.context_after,
        )


def read_site(ledger: Ledger, site_id: str) -> SiteRecord | None:
    """Return the site `site_id` of `ledger`, or None if there is none."""
    query = f"SELECT {', '.join(SiteRecord._fields)} FROM sites WHERE id = ?"
    row = ledger.connection.execute(query, [site_id]).fetchone()
    return SiteRecord(*row) if row else None


def read_published_index(ledger: Ledger, site_id: str) -> int | None:
    """Return the index of the variant that the coin of `site_id` chose, or None if `ledger` has no coin."""
    row = ledger.connection.execute("SELECT published FROM passages WHERE id = ?", [site_id]).fetchone()
    return row[0] if row else None


def iter_published_sites(ledger: Ledger) -> Iterator[SiteRecord]:
    """Yield the sites of `ledger` at which a coin has chosen a variant."""
    query = (
        f"SELECT {', '.join(SiteRecord._fields)} FROM sites JOIN passages USING (id) "
        "WHERE published IS NOT NULL"
    )
    return map(SiteRecord._make, ledger.connection.execute(query))


def find_reverted_site(ledger: Ledger, site: Site, reverted_ids: Collection[str]) -> SiteRecord | None:
    """Return the record of `site` if its id is in `reverted_ids`.

    A site that `ledger` lacks matches by its partial ids, because its sentence may have been corrected.
    """
    if not reverted_ids:
        return None
    record = read_site(ledger, site.id)
    if record:
        return record if site.id in reverted_ids else None
    query = "SELECT site FROM partial_site_ids WHERE partial_id = ?"
    for partial_id in site.partial_ids:
        for (site_id,) in ledger.connection.execute(query, [partial_id]).fetchall():
            if site_id in reverted_ids:
                return require_site(ledger, site_id)
    return None


def add_site(passages: PassageTable, site: Site, document_label: str) -> None:
    """Store the new `site`, from the document `document_label`, in the ledger of `passages`."""
    connection = passages.ledger.connection
    record = SiteRecord(
        site.id,
        *site.variants,
        site.variant_index,
        document_label,
        site.sentence_before,
        site.sentence_after,
        site.context_before,
        site.context_after,
    )
    connection.execute(f"INSERT INTO sites VALUES ({', '.join('?' * len(record))})", record)
    connection.executemany(
        "INSERT INTO partial_site_ids VALUES (?, ?)",
        ((partial_id, site.id) for partial_id in site.partial_ids),
    )
    passages.add_passage(site.id, record.make_sentence(record.original_index))


def has_coin_for_partial_id(ledger: Ledger, partial_ids: Sequence[str]) -> bool:
    """Return whether a site of `ledger` that has passed its coin flip has one of `partial_ids`."""
    query = (
        "SELECT 1 FROM partial_site_ids JOIN passages ON passages.id = site "
        "WHERE partial_id = ? AND nonce IS NOT NULL"
    )
    return any(ledger.connection.execute(query, [partial_id]).fetchone() for partial_id in partial_ids)


def is_reused_site(ledger: Ledger, site: Site) -> bool:
    """Return whether `site` is missing from `ledger`, but may be a released site in a corrected sentence."""
    return read_site(ledger, site.id) is None and has_coin_for_partial_id(ledger, site.partial_ids)


def iter_ungated_sites(passages: PassageTable, batch_size: int) -> Iterator[list[Pair]]:
    """Yield the selected sites of `passages` that the gate has not seen, in batches of `batch_size`."""
    for batch in passages.iter_undrafted(batch_size):
        yield [require_site(passages.ledger, passage.id).make_pair(passage.owner) for passage in batch]


def require_site(ledger: Ledger, site_id: str) -> SiteRecord:
    """Return the site `site_id`, and raise `WatershedError` if it is missing from `ledger`."""
    record = read_site(ledger, site_id)
    if record is None:
        raise make_damage_error(ledger.path, f"the site {site_id!r:.40} is missing")
    return record
