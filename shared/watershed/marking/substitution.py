"""Marks a corpus under the substitution scheme, in which a coin chooses between two variants at each site."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

from watershed.common import hub
from watershed.contracts.v1.stages_pb2 import WatermarkParams
from watershed.contracts.v1.tables_pb2 import Drafts, Pair
from watershed.corpus.editing import CopyPolicy, edit_corpus
from watershed.corpus.edits import Replacement, SourceDocument
from watershed.corpus.prose import encode_prose
from watershed.execution.executor import Executor
from watershed.ledger import sites
from watershed.ledger.passages import PassageTable
from watershed.marking.drafting import SHARD_SIZE, run_draft_tasks
from watershed.marking.method import MarkingMethod, make_changed_document_error
from watershed.marking.site_cache import DocumentSites, SiteCache
from watershed.marking.summary import Marking
from watershed.schemes.substitution import Substitution
from watershed.statistics.verdict import compute_p_value
from watershed.substitution.glossary import Glossary
from watershed.substitution.language import is_in_language
from watershed.substitution.sites import Site, SiteFinder
from watershed.watermark.key import UNSEALED_SITE_NONCE, Key
from watershed.watermark.key_refs import make_key_ref

_IS_UNRELEASED = "NOT EXISTS (SELECT 1 FROM releases WHERE passage = passages.id)"


class SubstitutionSettings:
    """What marking with `key` needs apart from a ledger: a site finder under `glossary`, and the gate.

    The gate runs `model` in `precision`.
    """

    def __init__(self, key: Key, glossary: Glossary, model: str, precision: str) -> None:
        assert isinstance(key.scheme, Substitution)
        self.finder = SiteFinder(key.scheme, glossary, is_in_language)
        self.requires_review = bool(glossary.proposed)
        self._key = key
        self._model = model
        self._precision = precision

    @cached_property
    def gate_params(self) -> WatermarkParams:
        """The parameters of the gate's tasks. The first access pins the model."""
        params = WatermarkParams(
            gate_sites={}, model=hub.pin_model(self._model, Path()), keys=[make_key_ref(self._key)]
        )
        params.model.precision = self._precision
        return params

    def gate_sites(
        self, executor: Executor, batches: Iterable[list[Pair]], on_drafts: Callable[[list[Drafts]], None]
    ) -> None:
        """Gate each of `batches` of sites on `executor`, and pass its decisions to `on_drafts`."""
        shards = [{"sites.parquet": executor.upload_rows(Pair, batch, "originals")} for batch in batches]
        if shards:
            run_draft_tasks(executor, self._key, self.gate_params, shards, on_drafts)


class SubstitutionMethod(MarkingMethod):
    """Finds and gates sites under `settings`, and stores them with `passages`."""

    def __init__(self, passages: PassageTable, settings: SubstitutionSettings) -> None:
        super().__init__(passages)
        self._settings = settings
        self._skipped_words: Counter[str] = Counter()

    @cached_property
    def _site_cache(self) -> SiteCache:
        # The ledger does not store a document's sites, so that a changed glossary applies to every document.
        return SiteCache()

    def ingest_documents(self, documents: Iterable[SourceDocument]) -> None:
        for document in documents:
            skipped_words: Counter[str] = Counter()
            document_sites = self._settings.finder.find_sites(document.text, document.markup, skipped_words)
            self.ingest_sites(document, document_sites)
            self._site_cache.add_sites(document, DocumentSites(document_sites, skipped_words))
        self.passages.ledger.commit()

    def ingest_sites(self, document: SourceDocument, document_sites: Iterable[Site]) -> None:
        """Add the new `document_sites` of `document` to the ledger, and select all. The caller commits."""
        document_digest = self.registry.register_document(document)
        for site in document_sites:
            self._select_or_add_site(site, document.label, document_digest)

    def draft_pairs(self, executor: Executor) -> None:
        batches = sites.iter_ungated_sites(self.passages, SHARD_SIZE)
        self._settings.gate_sites(executor, batches, self.passages.save_drafts)

    def create_nonce(self) -> str:
        return UNSEALED_SITE_NONCE

    def has_unreleased_sites(self) -> bool:
        """Return whether a selected site that the gate has seen is in no release."""
        return any(self.passages.iter_selected(_IS_UNRELEASED))

    def check_copies(self, corpus: Path, text_column: str, policy: CopyPolicy) -> CopyPolicy:
        if not self.has_unreleased_sites():
            return policy
        edit_corpus(corpus, None, text_column, self._list_possible_replacements, policy)
        # An error in the release would list only the sites whose coin differs from the original. Removing
        # their documents would bias the remaining coins towards the originals, which innocent models prefer.
        return CopyPolicy(keep_all=True)

    def _list_possible_replacements(self, document: SourceDocument) -> list[Replacement]:
        """Return the replacements of `document` if the coin of every unreleased pair changes its site."""
        replacements = []
        for site in self._read_sites(document).sites:
            is_unreleased_pair = self.passages.query_records(
                f"id = ? AND rewrites != '[]' AND {_IS_UNRELEASED}", site.id
            )
            if is_unreleased_pair and site.id not in self._reverted_ids:
                replacements.append(_make_replacement(document, site))
            else:
                replacements += self.list_site_replacements(document, [site])
        return replacements

    def _read_sites(self, document: SourceDocument) -> DocumentSites:
        document_sites = self._site_cache.read_sites(document)
        if document_sites is None:
            raise make_changed_document_error(document)
        return document_sites

    def _select_or_add_site(self, site: Site, document_label: str, document_digest: str) -> None:
        ledger = self.passages.ledger
        if sites.is_reused_site(ledger, site):
            # The correction may have been made because of the site's coin.
            self._marking.reused += 1
            return
        record = sites.read_site(ledger, site.id)
        if record is None:
            sites.add_site(self.passages, site, document_label)
        context = (site.context_before, site.context_after)
        has_context = record is None or (record.context_before, record.context_after) == context
        self.passages.link_passage(document_digest, site.id, has_context=has_context)
        self.passages.select_passage(site.id)

    def _list_replacements(self, document: SourceDocument) -> list[Replacement]:
        document_sites, skipped_words = self._read_sites(document)
        self._skipped_words.update(skipped_words)
        self._marked_character_count += sum(
            site.end - site.start
            for site in document_sites
            if site.id not in self._reverted_ids
            and sites.read_published_index(self.passages.ledger, site.id) is not None
        )
        return self.list_site_replacements(document, document_sites)

    def list_site_replacements(
        self, document: SourceDocument, document_sites: Iterable[Site]
    ) -> list[Replacement]:
        """Return the replacements that give the `document_sites` of `document` their published variants."""
        return [
            _make_replacement(document, site)
            for site in document_sites
            if self._read_release_index(site) not in (None, site.variant_index)
        ]

    def _read_release_index(self, site: Site) -> int | None:
        """Return the index of the variant that a revert or a coin chose for `site`, or None."""
        reverted_site = sites.find_reverted_site(self.passages.ledger, site, self._reverted_ids)
        if reverted_site:
            return reverted_site.original_index
        return sites.read_published_index(self.passages.ledger, site.id)

    def _complete_summary(self, marking: Marking) -> None:
        marking.skipped = dict(self._skipped_words.most_common())
        # Every marked site agrees with its coin.
        marking.z = math.sqrt(marking.marked)
        marking.p_value = compute_p_value(-marking.marked * math.log(2))


def _make_replacement(document: SourceDocument, site: Site) -> Replacement:
    """Return the replacement that gives `site` the variant that `document` does not have."""
    variant = encode_prose(site.variants[1 - site.variant_index], document.markup)
    return Replacement(site.start, site.end, variant)
